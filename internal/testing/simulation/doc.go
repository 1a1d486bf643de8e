// Package simulation tests the engine, the SQLite database and the store of checkpoints together, through every
// pair of operations under every fault, and through seeded random histories. An oracle that knows none of the
// engine's rules judges both.
//
// Every call that the engine makes to the outside waits for a scheduler, which lets one through at a time and may
// make it fail. Time is simulated. So a case or a seed takes the same steps each time, and a failure prints the
// command that shows them:
//
//	go test ./internal/testing/simulation -run Pairs -pairs '^fork,hold,crash@7,idle$'
//	go test ./internal/testing/simulation -run Simulation -first=SEED -histories=1
package simulation
