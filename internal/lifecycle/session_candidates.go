package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// candidate is a sandbox that carries a session's labels, as confirmed by id.
type candidate struct {
	provider  *settings.Provider
	remote    sandbox.Remote
	lastBound time.Time
	// wasBound means that the database or the store shows that the session worked in it.
	wasBound bool
	changed  time.Time
}

func (c candidate) ref() sandbox.Ref { return sandbox.Ref{Provider: c.provider.Name, ID: c.remote.ID} }

// from reports whether the candidate came of an attempt, and so holds no work.
func (c candidate) from(attempt fleet.Attempt) bool {
	return attempt != "" && c.remote.Labels[sandbox.LabelAttempt] == string(attempt)
}

// listLabelled lists a provider's sandboxes for a session. It does not trust the
// provider's filter.
func (s *Sessions) listLabelled(
	ctx context.Context,
	prov *settings.Provider,
	key fleet.SessionKey,
) ([]sandbox.Remote, error) {
	var found []sandbox.Remote
	err := prov.List(ctx, s.deployment.Digest(key), func(remote sandbox.Remote) {
		if owner, ours := s.deployment.Owner(remote.Labels); ours && owner == key {
			found = append(found, remote)
		}
	})
	if err != nil && (len(found) == 0 || !errors.Is(err, sandbox.ErrListIncomplete)) {
		return nil, errs.Unavailable("list owned remote sandboxes", err)
	}
	return found, nil
}

// candidates returns the sandboxes that the session could adopt. After a create
// whose result is unknown, it gives a lagging list time to show that one.
func (l *sessionLock) candidates() ([]candidate, error) {
	prov, err := l.sessions.settings.Provider(l.session.Provider)
	if err != nil {
		return nil, err
	}
	if err := l.discardUnfilled(); err != nil {
		return nil, err
	}
	attempt := l.session.Attempt
	expecting := attempt != "" && prov.Lister != nil &&
		l.sessions.now().Sub(l.session.AttemptAt) < settings.CreateTimeout+l.sessions.settle
	var found []candidate
	pace := background.Pace{First: l.sessions.settle / 12, Patience: l.sessions.settle}
	err = background.AWhile(l.ctx, pace, func() (bool, error) {
		refs, err := l.search(prov)
		if err != nil {
			return false, err
		}
		found, err = l.confirm(refs)
		return !expecting || slices.ContainsFunc(found, func(c candidate) bool { return c.from(attempt) }), err
	})
	return found, err
}

// adoptable returns the candidates, without those that were never filled, or whose files
// are older than the archive that the session would be restored from. Those become duplicates.
func (l *sessionLock) adoptable() ([]candidate, error) {
	if err := l.readStore(); err != nil {
		return nil, err
	}
	if err := l.saveWhatIsLeft(); err != nil {
		return nil, err
	}
	found, err := l.candidates()
	if err != nil || len(found) == 0 || l.session.IsBound() {
		return found, err
	}
	if found, err = l.withoutUnfilled(found); err != nil {
		return nil, err
	}
	archive, err := l.sessions.checkpoints.Ready(l.ctx, l.session.Key, l.session.RestoreFrom)
	if errs.CodeOf(err) == errs.CodeArchiveNotFound {
		return found, nil
	}
	if err != nil {
		return found, err
	}
	var fit []candidate
	for _, c := range found {
		var changed time.Time
		if c.remote.ID != l.session.LastSandbox && c.ref() != archive.Sandbox && !c.from(l.session.Attempt) {
			if changed, err = c.lastChange(l.ctx); err != nil {
				return nil, err
			}
		}
		if changed.IsZero() || changed.After(archive.Created) {
			fit = append(fit, c)
		}
	}
	return fit, nil
}

// saveWhatIsLeft comes before a session that has lost its sandbox is given another. A checkpoint
// of that sandbox may be whole although its writer never recorded it, and a dead one can still be read.
func (l *sessionLock) saveWhatIsLeft() error {
	if l.session.Loss != fleet.LossVanished {
		return nil
	}
	rows, err := l.sessions.db.AllCheckpointsOf(l.ctx, l.session.Key)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if !row.Saving() || row.Sandbox.ID != l.session.LastSandbox {
			continue
		}
		if _, err := l.sessions.guard.keepIfWhole(l.ctx, l.lease, row, false); err != nil {
			return err
		}
		if err := l.refresh(); err != nil {
			return err
		}
	}
	return l.archiveDead()
}

// search joins the provider's list with what scans and the store have seen, so that
// neither a list that hides paused sandboxes nor a change of provider loses one.
func (l *sessionLock) search(own *settings.Provider) ([]sandbox.Ref, error) {
	key := l.session.Key
	remotes, err := l.sessions.listLabelled(l.ctx, own, key)
	if err != nil {
		return nil, err
	}
	var refs []sandbox.Ref
	for _, remote := range remotes {
		refs = append(refs, sandbox.Ref{Provider: own.Name, ID: remote.ID})
	}
	unscanned, err := l.sessions.unscanned(l.ctx, own)
	if err != nil {
		return nil, err
	}
	for _, prov := range unscanned {
		if !prov.Limit.Admits(key.Tenant) {
			continue
		}
		// Another provider being down must not stop this one's sessions.
		ctx, cancel := context.WithTimeout(l.ctx, time.Second)
		remotes, _ := l.sessions.listLabelled(ctx, prov, key)
		cancel()
		for _, remote := range remotes {
			refs = append(refs, sandbox.Ref{Provider: prov.Name, ID: remote.ID})
		}
	}
	if s := l.session; s.LastSandbox != "" && s.Loss == "" && s.RestoreFrom == "" {
		refs = append(refs, sandbox.Ref{Provider: own.Name, ID: s.LastSandbox})
	}
	rows, err := l.sessions.db.SandboxesOf(l.ctx, key)
	for _, row := range rows {
		refs = append(refs, row.Ref)
	}
	return refs, err
}

// unscanned returns the other providers that no scan has reached since the database was lost or restored.
func (s *Sessions) unscanned(ctx context.Context, except *settings.Provider) ([]*settings.Provider, error) {
	if len(s.settings.Providers()) == 1 {
		return nil, nil
	}
	in, err := s.db.Installation(ctx)
	if err != nil {
		return nil, err
	}
	healths, err := s.db.Healths(ctx)
	scanned := map[sandbox.ProviderName]bool{except.Name: true}
	for _, health := range healths {
		if health.Checked.After(in.Review.Since) {
			scanned[health.Provider] = true
		}
	}
	isScanned := func(prov *settings.Provider) bool { return scanned[prov.Name] }
	return slices.DeleteFunc(slices.Clone(s.settings.Providers()), isScanned), err
}

// confirm asks for each sandbox by id, and keeps those that can be adopted. One
// that cannot be asked for fails the whole: it may be the one with the work.
func (l *sessionLock) confirm(refs []sandbox.Ref) ([]candidate, error) {
	slices.SortFunc(refs, func(a, b sandbox.Ref) int { return cmp.Compare(a.String(), b.String()) })
	var found []candidate
	for _, ref := range slices.Compact(refs) {
		row, err := l.sessions.db.Sandbox(l.ctx, ref)
		if err != nil && !errors.Is(err, fleet.ErrNoRecord) {
			return nil, err
		}
		prov := l.sessions.settings.Configured(ref.Provider)
		if prov == nil || ref == l.session.Binding() || row.Class == fleet.ClassForeign || row.Removal.Phase != "" {
			continue
		}
		remote, err := prov.Get(l.ctx, ref.ID)
		if err != nil {
			return nil, err
		}
		owner, ours := l.sessions.deployment.Owner(remote.Labels)
		if ours && owner == l.session.Key && remote.State.Usable() {
			wasBound := !row.LastBound.IsZero() || ref.ID == l.session.LastSandbox
			found = append(found, candidate{
				provider:  prov,
				remote:    remote,
				lastBound: row.LastBound,
				wasBound:  wasBound,
			})
		}
	}
	return found, nil
}

// best picks the candidate last bound; failing that, the one whose workspace
// changed last. Providers' start times cannot be trusted.
func (l *sessionLock) best(found []candidate) candidate {
	last := slices.MaxFunc(found, func(a, b candidate) int { return a.lastBound.Compare(b.lastBound) })
	if len(found) == 1 || !last.lastBound.IsZero() {
		return last
	}
	for i, c := range found {
		if !c.from(l.session.Attempt) {
			// One broken candidate must not keep the session from the others.
			found[i].changed, _ = c.lastChange(l.ctx)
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
	if c.provider.MustWakeToRead(c.remote.State) {
		if err := c.provider.Resume(ctx, c.remote.ID); err != nil {
			return unknownChange, err
		}
		// Should this fail, the next scan records the sandbox as running.
		defer func() { _ = c.provider.Pause(ctx, c.remote.ID) }()
	}
	probeCtx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	var latest time.Time
	raise := func(t time.Time) { latest = slices.MaxFunc([]time.Time{latest, t, unknownChange}, time.Time.Compare) }
	files := c.provider.Provider.Workspace(c.remote.ID)
	folders := []workspace.Path{workspace.Root}
	seen := 0
	for i := 0; i < min(len(folders), probeFolders) && seen < probeEntries; i++ {
		err := files.List(probeCtx, folders[i], func(entry workspace.Entry) error {
			raise(entry.Modified)
			if entry.Type == workspace.TypeDir {
				folders = append(folders, entry.Path)
			}
			seen++
			if seen >= probeEntries {
				return errProbeFull
			}
			return nil
		})
		if err != nil && seen == 0 {
			return unknownChange, errs.Unavailable("look into sandbox "+string(c.remote.ID), err)
		}
	}
	return latest, nil
}
