package providertest

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (s Suite) assigns(t *testing.T) {
	if s.Provider.Features().Assigner == nil {
		t.Skip("the provider keeps no spares")
	}
	spare := s.create(t, fleet.Deployment("conformance").SpareLabels("w-1"))
	spare.write(t, "set-up.txt", "early")

	providers := []sandbox.Provider{s.Provider, s.Reconnect()}
	rivals := make([]sandbox.Labels, 6)
	results := make([]error, len(rivals))
	var racing sync.WaitGroup
	for i := range rivals {
		rivals[i] = newLabels()
		racing.Go(func() { _, results[i] = providers[i%2].Features().Assigner.Assign(t.Context(), spare.ID, rivals[i]) })
	}
	racing.Wait()
	won := slices.Index(results, nil)
	for i, err := range results {
		if i != won && !errors.Is(err, sandbox.ErrAssigned) || won < 0 {
			t.Fatalf("the rivals got %v", results)
		}
	}

	again := s.Reconnect()
	has := again.Features()
	for i, labels := range rivals {
		for _, digest := range []sandbox.Digest{"", sandbox.Digest(labels[sandbox.LabelDigest])} {
			listed := false
			must(t, has.Lister.List(t.Context(), digest, func(remote sandbox.Remote) {
				isTheirs := maps.Equal(remote.Labels, labels) && remote.State == sandbox.StateRunning
				listed = listed || remote.ID == spare.ID && isTheirs
			}))
			if listed != (i == won) {
				t.Errorf("rival %d of winner %d, digest %q: listed is %t", i, won, digest, listed)
			}
		}
	}
	remote, err := has.Assigner.Assign(t.Context(), spare.ID, rivals[won])
	if err != nil || remote.State != sandbox.StateRunning || !maps.Equal(remote.Labels, rivals[won]) {
		t.Errorf("the winner's repeat got %+v, %v", remote, err)
	}
	wantContent(t, again.Workspace(spare.ID), "set-up.txt", "early")

	must(t, has.Pauser.Pause(t.Context(), spare.ID))
	wantErr(t, "a late rival", errOf(has.Assigner.Assign(t.Context(), spare.ID, newLabels())), sandbox.ErrAssigned)
	must(t, again.Delete(t.Context(), spare.ID))
	wantErr(t, "after its delete", errOf(has.Assigner.Assign(t.Context(), spare.ID, newLabels())), sandbox.ErrGone)
	wantErr(t, "one that was never a spare", errOf(has.Assigner.Assign(t.Context(), s.create(t, nil).ID, newLabels())), sandbox.ErrAssigned)
}
