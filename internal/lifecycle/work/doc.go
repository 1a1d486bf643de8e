// Package work does what users do in sandboxes: commands, file calls, comparisons and resource readings.
// It changes a session only by beginning and acknowledging a [lifecycle.Use].
package work
