// Package e2bcompat makes sessions behave as E2B's clients expect: ids, timeouts, snapshots and templates.
package e2bcompat
