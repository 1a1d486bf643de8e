// Package simulation tests the lifecycle core, the SQLite database and the store of checkpoints together,
// through seeded random histories of work, faults and crashes.
//
// Every call that the core makes to the outside waits for a scheduler, which
// lets one through at a time and may make it fail. Time is simulated. So a seed
// gives the same history each time, and a failure prints that history:
//
//	go test ./internal/simulation -run Simulation -first=SEED -histories=1
package simulation
