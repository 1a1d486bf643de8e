package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

// candidate is a sandbox that carries a session's labels, as confirmed by id.
type candidate struct {
	backend   *backend
	remote    Remote
	lastBound time.Time
	changed   time.Time
}

func (c candidate) ref() SandboxRef { return SandboxRef{c.backend.Name, c.remote.ID} }

// from reports whether the candidate came of an attempt, and so holds no work.
func (c candidate) from(attempt Attempt) bool {
	return attempt != "" && c.remote.Labels[LabelAttempt] == string(attempt)
}

// labelled lists a provider's sandboxes for a session. It does not trust the
// provider's filter.
func (s *Service) labelled(ctx context.Context, b *backend, key SessionKey) ([]Remote, error) {
	var found []Remote
	err := b.list(ctx, s.deployment.Digest(key), func(remote Remote) {
		if owner, ours := s.deployment.Owner(remote.Labels); ours && owner == key {
			found = append(found, remote)
		}
	})
	if err != nil && (len(found) == 0 || !errors.Is(err, ErrListIncomplete)) {
		return nil, unavailable("list owned remote sandboxes", err)
	}
	return found, nil
}

// candidates returns the sandboxes that the session could adopt. After a create
// whose result is unknown, it gives a lagging list time to show that one.
func (t *turn) candidates() ([]candidate, error) {
	b, err := t.s.backend(t.session.Provider)
	if err != nil {
		return nil, err
	}
	if err := t.discardUnfilled(); err != nil {
		return nil, err
	}
	attempt := t.session.Attempt
	expecting := attempt != "" && b.lister != nil && t.s.now().Sub(t.session.AttemptAt) < createTimeout+t.s.settle
	const polls = 12
	for poll := 0; ; poll++ {
		refs, err := t.search(b)
		if err != nil {
			return nil, err
		}
		found, err := t.confirm(refs)
		if err != nil || !expecting || poll == polls || slices.ContainsFunc(found, func(c candidate) bool { return c.from(attempt) }) {
			return found, err
		}
		if err := sleep(t.ctx, t.s.settle/polls); err != nil {
			return nil, err
		}
	}
}

// adoptable leaves out strays whose files are older than the archive that the
// session would come back from. They become duplicates.
func (t *turn) adoptable() ([]candidate, error) {
	if err := t.salvage(); err != nil {
		return nil, err
	}
	found, err := t.candidates()
	if err != nil || len(found) == 0 || t.session.IsBound() {
		return found, err
	}
	archive, err := t.s.readyArchive(t.ctx, t.session.Key, t.session.Comeback)
	if err != nil {
		return found, unless(CodeOf(err) == CodeArchiveNotFound, err)
	}
	var fit []candidate
	for _, c := range found {
		var changed time.Time
		if c.remote.ID != t.session.LastSandbox && !c.from(t.session.Attempt) {
			if changed, err = c.lastChange(t.ctx); err != nil {
				return nil, err
			}
		}
		if changed.IsZero() || changed.After(archive.Created) {
			fit = append(fit, c)
		}
	}
	return fit, nil
}

// discardUnfilled gives up a sandbox that a crashed restore left half filled.
func (t *turn) discardUnfilled() error {
	rows, err := t.s.store.SandboxesOf(t.ctx, t.session.Key)
	if err != nil || !slices.ContainsFunc(rows, func(row Sandbox) bool { return row.Removal.Phase == PhaseFilling }) {
		return err
	}
	return t.commit(func(c *change) error {
		c.dropAttempt()
		return nil
	})
}

// search joins the provider's list with what scans have seen, so that neither a
// list that hides paused sandboxes nor a change of provider loses one.
func (t *turn) search(own *backend) ([]SandboxRef, error) {
	key := t.session.Key
	remotes, err := t.s.labelled(t.ctx, own, key)
	if err != nil {
		return nil, err
	}
	var refs []SandboxRef
	for _, remote := range remotes {
		refs = append(refs, SandboxRef{own.Name, remote.ID})
	}
	unscanned, err := t.s.unscanned(t.ctx, own)
	if err != nil {
		return nil, err
	}
	for _, b := range unscanned {
		// Another provider being down must not stop this one's sessions.
		ctx, cancel := context.WithTimeout(t.ctx, time.Second)
		remotes, _ := t.s.labelled(ctx, b, key)
		cancel()
		for _, remote := range remotes {
			refs = append(refs, SandboxRef{b.Name, remote.ID})
		}
	}
	rows, err := t.s.store.SandboxesOf(t.ctx, key)
	for _, row := range rows {
		refs = append(refs, row.Ref)
	}
	return refs, err
}

// unscanned returns the other providers that no scan has reached yet, as just
// after the loss of a database.
func (s *Service) unscanned(ctx context.Context, except *backend) ([]*backend, error) {
	if len(s.backends) == 1 {
		return nil, nil
	}
	healths, err := s.store.Healths(ctx)
	return slices.DeleteFunc(slices.Clone(s.backends), func(b *backend) bool {
		return b == except || slices.ContainsFunc(healths, func(h Health) bool { return h.Provider == b.Name })
	}), err
}

// confirm asks for each sandbox by id, and keeps those that can be adopted. One
// that cannot be asked for fails the whole: it may be the one with the work.
func (t *turn) confirm(refs []SandboxRef) ([]candidate, error) {
	slices.SortFunc(refs, func(a, b SandboxRef) int { return cmp.Compare(a.String(), b.String()) })
	var found []candidate
	for _, ref := range slices.Compact(refs) {
		row, err := t.s.store.Sandbox(t.ctx, ref)
		if err != nil && !errors.Is(err, ErrNoRecord) {
			return nil, err
		}
		b := t.s.configured(ref.Provider)
		if b == nil || ref == t.session.Binding() || row.Class == ClassForeign || row.Removal.Phase != "" {
			continue
		}
		remote, err := b.get(t.ctx, ref.ID)
		if err != nil {
			return nil, err
		}
		if owner, ours := t.s.deployment.Owner(remote.Labels); ours && owner == t.session.Key && remote.State.Usable() {
			found = append(found, candidate{backend: b, remote: remote, lastBound: row.LastBound})
		}
	}
	return found, nil
}

// best picks the candidate last bound; failing that, the one whose workspace
// changed last. Providers' start times cannot be trusted.
func (t *turn) best(found []candidate) candidate {
	last := slices.MaxFunc(found, func(a, b candidate) int { return a.lastBound.Compare(b.lastBound) })
	if len(found) == 1 || !last.lastBound.IsZero() {
		return last
	}
	for i, c := range found {
		if !c.from(t.session.Attempt) {
			// One broken candidate must not keep the session from the others.
			found[i].changed, _ = c.lastChange(t.ctx)
		}
	}
	return slices.MaxFunc(found, func(a, b candidate) int { return a.changed.Compare(b.changed) })
}

// Bounds on the search for a workspace's latest change.
const (
	probeFolders = 32
	probeEntries = 5000
)

// unknownChange ranks a workspace that cannot be read above an empty one.
var unknownChange = time.Unix(1, 0)

var errProbeFull = errors.New("looked at enough entries")

// lastChange returns the latest time near the top of the workspace, and zero
// only if the workspace is certainly empty. It fails if it could see nothing.
func (c candidate) lastChange(ctx context.Context) (time.Time, error) {
	if c.backend.mustWakeToRead(c.remote.State) {
		if err := c.backend.resume(ctx, c.remote.ID); err != nil {
			return unknownChange, err
		}
		// Should this fail, the next scan records the sandbox as running.
		defer func() { _ = c.backend.pause(ctx, c.remote.ID) }()
	}
	probeCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var latest time.Time
	raise := func(t time.Time) { latest = slices.MaxFunc([]time.Time{latest, t, unknownChange}, time.Time.Compare) }
	files, folders, seen := c.backend.Provider.Workspace(c.remote.ID), []Path{Root}, 0
	for i := 0; i < min(len(folders), probeFolders) && seen < probeEntries; i++ {
		err := files.List(probeCtx, folders[i], func(entry Entry) error {
			raise(entry.Modified)
			if entry.Type == TypeDir {
				folders = append(folders, entry.Path)
			}
			if seen++; seen >= probeEntries {
				return errProbeFull
			}
			return nil
		})
		if err != nil && seen == 0 {
			return unknownChange, unavailable("look into sandbox "+string(c.remote.ID), err)
		}
	}
	return latest, nil
}
