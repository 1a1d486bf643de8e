package e2b

import (
	"context"
	"io"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/shellfs"
	"github.com/sandboard/sandboard/internal/providers/tarstream"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// worthSkipping is the size from which a file with holes is worth a call of its own.
const worthSkipping = 64 << 20

// Export implements [sandbox.Reader]. Package tar turns holes into zeros, so a large
// file that has some comes from the guest instead, where that can read it.
func (w sandboxClient) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return w.reading().Export(ctx)(func(entry workspace.Entry, content io.Reader) error {
			if !entry.Sparse || entry.Size < worthSkipping {
				return visit(entry, content)
			}
			begun := false
			again := w.p.guests.Syncer(w.id).Read(ctx, []workspace.Path{entry.Path})
			err := again(func(found workspace.Entry, content io.Reader) error {
				if begun || found.Path != entry.Path || content == nil {
					return workspace.ErrCannotScan
				}
				begun = true
				return visit(found, content)
			})
			if begun {
				return err
			}
			return visit(entry, content)
		})
	}
}

// Watch implements [sandbox.Watcher].
func (p *Provider) Watch(id sandbox.ID) sandbox.Reader { return outsider{sandboxClient{p, id}} }

// outsider reads through envd alone.
type outsider struct{ sandboxClient }

func (o outsider) Export(ctx context.Context) workspace.Tree { return o.reading().Export(ctx) }

// Walk implements [workspace.Bulk].
func (w sandboxClient) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return unlessUnmade(req.Dir, w.reading().Walk(ctx, req, visit))
}

// Pack implements [workspace.Bulk].
func (w sandboxClient) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return unlessUnmade(dir, w.reading().Pack(ctx, dir)(visit))
	}
}

// unlessUnmade takes a workspace that nothing has made yet for an empty one.
func unlessUnmade(dir workspace.Path, err error) error {
	if dir == workspace.Root && errs.CodeOf(err) == errs.CodeFileNotFound {
		return nil
	}
	return err
}

// Import uploads one tar file and unpacks it as the configured user, because each piece
// of input to the guest would be a call to envd. Only files with holes go through the
// guest, since tar would fill them in.
func (w sandboxClient) Import(ctx context.Context, tree workspace.Tree) error {
	anySparse := false
	part := func(sparse bool) workspace.Tree {
		return func(visit func(workspace.Entry, io.Reader) error) error {
			return tree(func(entry workspace.Entry, content io.Reader) error {
				apart := entry.Sparse && w.p.execProblem == ""
				anySparse = anySparse || apart
				if apart != sparse && entry.Type != workspace.TypeDir {
					return nil
				}
				return visit(entry, content)
			})
		}
	}
	err := tarstream.Send(part(false), ".", func(archive io.Reader) error {
		return w.withUpload(ctx, archive, func(name string) error {
			_, err := w.asUser().Run(ctx, workspace.Root, "unpack "+shellfs.Quote(name))
			return err
		})
	})
	if err != nil || !anySparse {
		return err
	}
	return w.p.guests.Files(w.id).Import(ctx, part(true))
}
