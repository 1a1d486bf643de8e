//go:build race

package child

// memoryOverhead allows for the race detector's own copy of memory.
const memoryOverhead = 4
