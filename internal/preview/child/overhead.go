//go:build !race

package child

// memoryOverhead is how many bytes the process takes for each that the program uses.
const memoryOverhead = 1
