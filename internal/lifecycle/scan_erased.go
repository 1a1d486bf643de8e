package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// An erasure cannot delete a sandbox that was never recorded and that its provider's list leaves out.
// So before a scan records a sandbox whose session the database lacks, it asks the store for a tombstone.

// erasedKeys says of sessions that the database lacks whether they were erased.
type erasedKeys map[fleet.SessionKey]bool

// erasedAmong asks the store about the sessions that our labels name and the database lacks.
func (s *Scans) erasedAmong(
	ctx context.Context,
	prov *settings.Provider,
	remotes []sandbox.Remote,
) (erasedKeys, error) {
	erased := erasedKeys{}
	for _, remote := range remotes {
		key := s.sessionOf(prov, remote.Labels)
		if _, ours := s.deployment.Owner(remote.Labels); !ours || key.IsZero() {
			continue
		}
		session, err := s.db.SessionIfAny(ctx, key)
		if err != nil {
			return nil, err
		}
		if session.Key.IsZero() {
			erased[key] = false
		}
	}
	if err := s.imports.markErased(ctx, erased); err != nil {
		return nil, errs.Unavailable("ask the checkpoint store whether a sandbox's session was erased", err)
	}
	return erased, nil
}

// markErased sets the keys that have a tombstone. It leaves out those that the store shows in use
// since, because a database that was restored or lost may have forgotten a later session with that id.
func (im *Imports) markErased(ctx context.Context, erased erasedKeys) error {
	if len(erased) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
	defer cancel()
	tombstones, err := im.checkpointStore.Tombstones(ctx, im.deployment)
	if err != nil {
		return err
	}
	for _, key := range slices.SortedFunc(maps.Keys(erased), byKey) {
		if !tombstones[im.deployment.Digest(key)] {
			continue
		}
		delta, err := im.ReadDelta(ctx, key)
		if err != nil {
			return err
		}
		erased[key] = delta.erases(delta.decisions.Created)
	}
	return nil
}

func byKey(a, b fleet.SessionKey) int { return cmp.Compare(a.String(), b.String()) }

// discardErased deletes a sandbox of an erased session. It records nothing of its labels,
// and files it under the session's pseudonym.
func (c *change) discardErased(row fleet.Sandbox, pseudonym fleet.SessionKey) {
	session := c.session
	known := c.known
	c.session = fleet.Session{Key: pseudonym}
	c.known = false
	row.Session = pseudonym
	row.User = ""
	row.Title = ""
	c.discard(row, "it was found after its session was erased")
	c.session = session
	c.known = known
}
