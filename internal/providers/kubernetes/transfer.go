package kubernetes

import (
	"cmp"
	"context"
	"io"

	"github.com/sandboard/sandboard/internal/providers/tarstream"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Export runs as the sandbox's user, since nothing in a restricted Pod may be root.
func (w sandboxClient) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) (err error) {
		sh, err := w.enter(ctx, w.readable)
		if err != nil {
			return err
		}
		defer sh.Close()
		var shut shutModes
		if isOurs(w.id) {
			shut, err = openShut(ctx, sh)
			defer func() { err = cmp.Or(err, w.shutAgain(ctx, shut)) }()
			if err != nil {
				return w.interrupted(ctx, err)
			}
		}
		var scanner workspace.Scanner
		if isOurs(w.id) && w.p.guests != nil {
			scanner = w.p.guests.Syncer(w.id)
		}
		return w.interrupted(ctx, sh.Files().ExportSparse(ctx, scanner)(func(entry workspace.Entry, content io.Reader) error {
			if mode, opened := shut[entry.Path]; opened {
				entry.Mode = mode.Perm()
			}
			return visit(entry, content)
		}))
	}
}

// Import works around busybox's tar, which can neither fill a read-only folder nor keep
// the time of one that it fills. So folders get their times, and then such modes, afterwards.
func (w sandboxClient) Import(ctx context.Context, tree workspace.Tree) error {
	var folders []workspace.Entry
	shut := shutModes{}
	err := w.unpack(ctx, func(visit func(workspace.Entry, io.Reader) error) error {
		return tree(func(entry workspace.Entry, content io.Reader) error {
			if entry.Type == workspace.TypeDir {
				if entry.Mode&0o700 != 0o700 {
					shut[entry.Path] = entry.Mode.Perm()
				}
				entry.Mode |= 0o700
				folders = append(folders, entry)
			}
			return visit(entry, content)
		})
	})
	if err != nil || len(folders) == 0 {
		return err
	}
	err = w.unpack(ctx, func(visit func(workspace.Entry, io.Reader) error) error {
		for _, folder := range folders {
			if err := visit(folder, nil); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return w.shutAgain(ctx, shut)
}

func (w sandboxClient) unpack(ctx context.Context, tree workspace.Tree) error {
	sh, err := w.enter(ctx, w.writable)
	if err != nil {
		return err
	}
	defer sh.Close()
	return tarstream.Send(tree, ".", tarstream.Owner{UID: int(w.p.user.uid), GID: int(w.p.user.gid)}, func(packed io.Reader) error {
		_, err := sh.Feed(ctx, workspace.Root, "enter /workspace && umask 0 && tar -xof -", packed)
		return w.interrupted(ctx, err)
	})
}
