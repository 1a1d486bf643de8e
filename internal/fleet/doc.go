// Package fleet holds the records that Sandboard keeps: sessions, sandboxes,
// checkpoints, plans, events and policy, and the [Store] that holds them. It does no I/O.
package fleet
