package providertest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// syncing checks [sandbox.Syncer] itself. The engine would hide a failure, by falling back.
func (s Suite) syncing(t *testing.T) {
	syncers := s.Provider.Features().Syncers
	if syncers == nil {
		t.Skip("the provider has no syncer")
	}
	b := s.create(t, nil)
	syncer, ctx := syncers.Syncer(b.ID), t.Context()
	walk := func(t *testing.T) map[string]workspace.Entry {
		exclude, _ := workspace.ParseExclusions([]string{"cache"})
		found := map[string]workspace.Entry{}
		must(t, syncer.Walk(ctx, exclude, func(entry workspace.Entry) error {
			found[entry.Path.Rel()] = entry
			return nil
		}))
		return found
	}
	t.Run("ApplyKeepsATreeWhole", func(t *testing.T) {
		RunTree(t, func(t *testing.T, tree workspace.Tree) workspace.Tree {
			must(t, syncer.Apply(ctx, nil, tree))
			must(t, syncer.Apply(ctx, nil, tree))
			return b.Export(ctx)
		})
		var top []workspace.Path
		for _, entry := range walk(t) {
			if entry.Path.Parent() == workspace.Root {
				top = append(top, entry.Path)
			}
		}
		must(t, syncer.Apply(ctx, append(top, At("never/was")), TreeOf()))
		WantTree(t, b.Export(ctx), nil)
	})
	t.Run("AStampShowsAnEditThatKeepsSizeAndDate", func(t *testing.T) {
		s.needShell(t)
		b.sh(t, "mkdir -p cache/deep && echo old > a && echo old > same && mkfifo pipe && ln -s same link")
		var read []workspace.Entry
		must(t, syncer.Read(ctx, []workspace.Path{At("a"), At("gone"), At("link"), At("pipe"), At("same")})(func(entry workspace.Entry, _ io.Reader) error {
			read = append(read, entry)
			return nil
		}))
		b.sh(t, "touch -r a /tmp/date && echo new > a && touch -r /tmp/date a")
		now := walk(t)
		if len(read) != 2 || len(now) != 5 || now["a"].Stamp == read[0].Stamp || now["same"].Stamp != read[1].Stamp || now["link"].Target != "same" {
			t.Errorf("read %+v, and then listed %+v", read, now)
		}
	})
	t.Run("NoLinkIsFollowed", func(t *testing.T) {
		s.needShell(t)
		b.sh(t, "mkdir real && echo kept > real/a && ln -s real through && ln -s real/a alias && ln real/a twin")
		if err := syncer.Apply(ctx, []workspace.Path{At("through/a")}, TreeOf(File("through/b", "b"))); errs.CodeOf(err) != errs.CodeInvalid {
			t.Errorf("a write through a link gave %v", err)
		}
		must(t, syncer.Apply(ctx, nil, TreeOf(File("alias", "new"), File("twin", "new"))))
		if got := b.sh(t, "ls real; cat real/a alias twin"); got != "a\nkept\nnewnew" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("HolesStayHoles", func(t *testing.T) {
		s.needShell(t)
		content := "start" + strings.Repeat("\x00", 16<<20) + "middle" + strings.Repeat("\x00", 4<<20)
		must(t, syncer.Apply(ctx, nil, TreeOf(File("sparse", content))))
		items, err := Collect(syncer.Read(ctx, []workspace.Path{At("sparse")}))
		must(t, err)
		if blocks, _ := strconv.Atoi(strings.TrimSpace(b.sh(t, "stat -c %b sparse"))); blocks*512 > 1<<20 || items[0].Content != content {
			t.Errorf("it takes %d blocks, and reads as %d bytes", blocks, len(items[0].Content))
		}
	})
	t.Run("AnExportPassesOverAHole", func(t *testing.T) {
		s.needShell(t)
		b.sh(t, "rm -rf ./* && truncate -s 17G hole && echo end >> hole")
		must(t, b.Export(ctx)(func(entry workspace.Entry, content io.Reader) error {
			skipper, skips := content.(workspace.HoleSkipper)
			if !skips || !entry.Sparse {
				return fmt.Errorf("%+v does not know of its holes", entry)
			}
			hole, err := skipper.SkipHole()
			must(t, err)
			if rest, err := io.ReadAll(io.LimitReader(content, 100)); err != nil || hole != 17<<30 || string(rest) != "end\n" {
				t.Errorf("a hole of %d bytes is followed by %q, %v", hole, rest, err)
			}
			return nil
		}))
		b.sh(t, "rm hole")
	})
	t.Run("ACheckNamesTheFilesThatDiffer", func(t *testing.T) {
		s.needShell(t)
		b.sh(t, "printf old > kept; printf new > changed; printf older > longer")
		var spans []workspace.Span
		for _, name := range []string{"changed", "gone", "kept", "longer"} {
			pieces := []workspace.Piece{{SHA256: sha256.Sum256([]byte("old")), Size: 3}}
			spans = append(spans, workspace.Span{Path: At(name), FileSize: 3, Pieces: pieces})
		}
		differing, err := syncer.Check(ctx, spans)
		if want := []workspace.Path{At("changed"), At("gone"), At("longer")}; err != nil || !slices.Equal(differing, want) {
			t.Errorf("got %v, %v, want %v", differing, err, want)
		}
	})
	t.Run("AHaltKillsWhatCommandsLeftRunning", func(t *testing.T) {
		s.needShell(t)
		b.sh(t, `setsid sh -c 'echo $$ > pid; exec sleep 600' >/dev/null 2>&1 & until [ -s pid ]; do sleep 0.01; done`)
		must(t, s.Provider.Features().Hosts.Host(b.ID).Halt(ctx))
		if got := b.sh(t, `[ -e "/proc/$(cat pid)" ] || echo gone`); got != "gone\n" {
			t.Error("it still runs")
		}
	})
	t.Run("ABrokenTreeLeavesTheOldFile", func(t *testing.T) {
		b.write(t, "whole", "old")
		damaged := errs.Errorf(errs.CodeArchiveDamaged, "a checksum is wrong")
		wantCode(t, "Apply", syncer.Apply(ctx, nil, func(visit func(workspace.Entry, io.Reader) error) error {
			return visit(File("whole", "").Entry, io.MultiReader(strings.NewReader(strings.Repeat("x", 1<<20)), iotest.ErrReader(damaged)))
		}), errs.CodeArchiveDamaged)
		if got, err := ReadFile(ctx, b, At("whole")); err != nil || got != "old" {
			t.Errorf("it holds %.20q, %v", got, err)
		}
	})
}
