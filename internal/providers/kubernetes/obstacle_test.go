package kubernetes

import "testing"

// A cluster of one node cannot say these, which are what schedulers of several releases say.
func TestTheSchedulersWordsPickTheRemedy(t *testing.T) {
	for message, want := range map[string]obstacle{
		"0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 node(s) exceed max volume count.":                 volumeLimit,
		"0/3 nodes are available: 1 node(s) exceed max volume count, 2 node(s) had volume node affinity conflict.":        volumeLimit,
		"0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 node(s) had volume node affinity conflict.":       stranded,
		"0/2 nodes are available: 1 node(s) didn't match PersistentVolume's node affinity, 1 node(s) were unschedulable.": stranded,
		"0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had volume node affinity conflict.":                       nodeFull,
		"0/2 nodes are available: 2 node(s) didn't find available persistent volumes to bind.":                            unbound,
		"0/2 nodes are available: 1 Insufficient memory, 1 node(s) didn't match Pod's node affinity/selector.":            unschedulable,
	} {
		if got := unschedulableFor(message); got != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
}
