package providertest

import (
	"context"
	"io"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

type faultyProvider struct{ f *Faulty }

func (p faultyProvider) Capabilities() sandbox.Capabilities { return p.f.inner.Capabilities() }

func (p faultyProvider) Features() sandbox.Features {
	has := p.f.inner.Features()
	if has.Lister != nil {
		has.Lister = faultyLister{p.f, has.Lister}
	}
	if has.Pauser != nil {
		has.Pauser = faultyPauser{p.f, has.Pauser}
	}
	if has.Assigner != nil {
		has.Assigner = faultyAssigner{p.f, has.Assigner}
	}
	if has.Renewer != nil {
		has.Renewer = faultyRenewer{p.f, has.Renewer}
	}
	if has.Notifier != nil {
		has.Notifier = faultyNotifier{p.f, has.Notifier}
	}
	if has.Hosts != nil {
		has.Hosts = faultyHosts{has.Hosts, p.f}
	}
	if has.Syncers != nil {
		has.Syncers = faultySyncers{has.Syncers, p.f}
	}
	return has // Sizes and watchers are passed on as they are.
}

func (p faultyProvider) Create(ctx context.Context, req sandbox.CreateRequest) (sandbox.Remote, error) {
	call := &Call{Op: OpCreate, Labels: req.Labels, Digest: sandbox.Digest(req.Labels[sandbox.LabelDigest])}
	return ask(ctx, p.f, call, func() (sandbox.Remote, error) {
		remote, err := p.f.inner.Create(ctx, req)
		if err == nil {
			call.ID = remote.ID
			p.f.noteChange(remote, false)
		}
		return remote, err
	})
}

func (p faultyProvider) Get(ctx context.Context, id sandbox.ID) (sandbox.Remote, error) {
	return ask(ctx, p.f, &Call{Op: OpGet, ID: id}, func() (sandbox.Remote, error) { return p.f.inner.Get(ctx, id) })
}

func (p faultyProvider) Delete(ctx context.Context, id sandbox.ID) error {
	return p.f.do(ctx, &Call{Op: OpDelete, ID: id}, func() error {
		var last sandbox.Remote
		if p.f.lagging() {
			last, _ = p.f.inner.Get(ctx, id) // One that cannot be read leaves no ghost in lists.
		}
		err := p.f.inner.Delete(ctx, id)
		if err == nil && last.ID != "" {
			p.f.noteChange(last, true)
		}
		return err
	})
}

func (p faultyProvider) Workspace(id sandbox.ID) sandbox.Workspace {
	return faultyWorkspace{p.f, id, p.f.inner.Workspace(id)}
}

type faultyAssigner struct {
	f     *Faulty
	inner sandbox.Assigner
}

func (a faultyAssigner) Assign(ctx context.Context, id sandbox.ID, labels sandbox.Labels) (sandbox.Remote, error) {
	call := &Call{Op: OpAssign, ID: id, Labels: labels, Digest: sandbox.Digest(labels[sandbox.LabelDigest])}
	return ask(ctx, a.f, call, func() (sandbox.Remote, error) { return a.inner.Assign(ctx, id, labels) })
}

type faultyLister struct {
	f     *Faulty
	inner sandbox.Lister
}

func (l faultyLister) List(ctx context.Context, digest sandbox.Digest, visit func(sandbox.Remote)) error {
	return l.f.do(ctx, &Call{Op: OpList, Digest: digest}, func() error { return l.f.list(ctx, l.inner, digest, visit) })
}

type faultyPauser struct {
	f     *Faulty
	inner sandbox.Pauser
}

func (p faultyPauser) Pause(ctx context.Context, id sandbox.ID) error {
	return p.f.do(ctx, &Call{Op: OpPause, ID: id}, func() error { return p.inner.Pause(ctx, id) })
}

func (p faultyPauser) Resume(ctx context.Context, id sandbox.ID) error {
	return p.f.do(ctx, &Call{Op: OpResume, ID: id}, func() error { return p.inner.Resume(ctx, id) })
}

type faultyRenewer struct {
	f     *Faulty
	inner sandbox.Renewer
}

func (r faultyRenewer) Renew(ctx context.Context, id sandbox.ID, d time.Duration) error {
	return r.f.do(ctx, &Call{Op: OpRenew, ID: id}, func() error { return r.inner.Renew(ctx, id, d) })
}

type faultyNotifier struct {
	f     *Faulty
	inner sandbox.Notifier
}

func (n faultyNotifier) Changes(ctx context.Context, changed func(sandbox.ID)) error {
	return n.f.do(ctx, &Call{Op: OpChanges}, func() error { return n.inner.Changes(ctx, changed) })
}

type faultyWorkspace struct {
	f     *Faulty
	id    sandbox.ID
	inner sandbox.Workspace
}

func (w faultyWorkspace) call(op Op, path workspace.Path) *Call {
	return &Call{Op: op, ID: w.id, Path: path}
}

func (w faultyWorkspace) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	return ask(ctx, w.f, w.call(OpStat, path), func() (workspace.Entry, error) { return w.inner.Stat(ctx, path) })
}

func (w faultyWorkspace) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return w.f.do(ctx, w.call(OpReadDir, dir), func() error { return w.inner.List(ctx, dir, visit) })
}

func (w faultyWorkspace) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	var file workspace.File
	err := w.f.do(ctx, w.call(OpOpen, path), func() (err error) {
		file, err = w.inner.Open(ctx, path)
		return err
	})
	if err != nil && file != nil {
		_ = file.Close()
		return nil, err
	}
	return file, err
}

func (w faultyWorkspace) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	return ask(ctx, w.f, w.call(OpWrite, path), func() (workspace.Entry, error) { return w.inner.Write(ctx, path, content) })
}

func (w faultyWorkspace) Remove(ctx context.Context, path workspace.Path) error {
	return w.f.do(ctx, w.call(OpRemove, path), func() error { return w.inner.Remove(ctx, path) })
}

func (w faultyWorkspace) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return w.f.do(ctx, w.call(OpWalk, req.Dir), func() error { return w.inner.Walk(ctx, req, visit) })
}

// Pack is one call. Each of its files is also an [OpOpen], so that a fault can come halfway.
func (w faultyWorkspace) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		each := func(entry workspace.Entry, content io.Reader) error {
			if content != nil {
				w.f.locked(func() { w.f.calls[OpOpen]++ })
				if err := w.f.runHooks(ctx, &w.f.before, *w.call(OpOpen, entry.Path)); err != nil {
					return err
				}
			}
			return visit(entry, content)
		}
		return w.f.do(ctx, w.call(OpPack, dir), func() error { return w.inner.Pack(ctx, dir)(each) })
	}
}

// Export counts as a call when the tree is walked, which is when it does its work.
func (w faultyWorkspace) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return w.f.do(ctx, w.call(OpExport, ""), func() error { return w.inner.Export(ctx)(visit) })
	}
}

func (w faultyWorkspace) Import(ctx context.Context, tree workspace.Tree) error {
	return w.f.do(ctx, w.call(OpImport, ""), func() error { return w.inner.Import(ctx, tree) })
}

type faultySyncers struct {
	sandbox.Syncers
	f *Faulty
}

func (s faultySyncers) Syncer(id sandbox.ID) sandbox.Syncer {
	return faultySyncer{s.Syncers.Syncer(id), s.f, id}
}

type faultySyncer struct {
	sandbox.Syncer
	f  *Faulty
	id sandbox.ID
}

// Walk counts as an export, since a save begins with the one or the other.
func (s faultySyncer) Walk(ctx context.Context, exclude workspace.Exclusions, visit func(workspace.Entry) error) error {
	return s.f.do(ctx, &Call{Op: OpExport, ID: s.id}, func() error { return s.Syncer.Walk(ctx, exclude, visit) })
}

type faultyHosts struct {
	sandbox.Hosts
	f *Faulty
}

func (h faultyHosts) Host(id sandbox.ID) sandbox.Host { return faultyHost{h.Hosts.Host(id), h.f, id} }

type faultyHost struct {
	sandbox.Host
	f  *Faulty
	id sandbox.ID
}

func (h faultyHost) Start(ctx context.Context, id process.ID, spec process.Spec) (process.Status, error) {
	call := &Call{Op: OpStart, ID: h.id, Path: workspace.Path(spec.Dir)}
	return ask(ctx, h.f, call, func() (process.Status, error) { return h.Host.Start(ctx, id, spec) })
}

func (h faultyHost) Follow(
	ctx context.Context, id process.ID, how process.Follow, visit func(process.Chunk) error,
) (process.Exit, error) {
	call := &Call{Op: OpExec, ID: h.id}
	return ask(ctx, h.f, call, func() (process.Exit, error) { return h.Host.Follow(ctx, id, how, visit) })
}
