package archive_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
)

// The fixture is the store that the server of commit bf702a3 wrote: add others beside it, and never rewrite it.
func TestOpensTheStoreOfFormat2(t *testing.T) {
	const deployment = "sample"
	ctx, dir := t.Context(), t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format2")))
	a := open(t, archive.Options{Dir: dir}).Archiver

	checkpoints := 0
	for stored, err := range a.Sessions(ctx, deployment, "") {
		must(t, err)
		must(t, a.Verify(ctx, deployment, stored, func(id fleet.CheckpointID, damage error) {
			if checkpoints++; damage != nil {
				t.Errorf("%s: %v", id, damage)
			}
		}))
	}
	if checkpoints != 10 {
		t.Errorf("found %d checkpoints", checkpoints)
	}

	chat := a.Session(deployment, fleet.SessionKey{Tenant: "acme", ID: "Chat-1"})
	ids, err := chat.List(ctx)
	must(t, err)
	saved, owners, err := chat.Read(ctx, ids)
	must(t, err)
	for _, owner := range owners {
		if owner.User != "ana@example.com" || owner.Title != "Quarterly 报告" || owner.Profile != "tuned" || owner.Env == "" {
			t.Errorf("an owner is %+v", owner)
		}
	}
	first := saved[slices.IndexFunc(saved, func(c fleet.Checkpoint) bool { return c.Name == "first" })]
	items := []pt.Item{
		pt.Dir("empty").WithMode(0o750), pt.Dir("many"), pt.Dir("src"), pt.Link("latest", "src/run.sh"),
		pt.File("src/run.sh", "#!/bin/sh\n").WithMode(0o755), pt.File("report.md", "# Of acme/Chat-1\n"),
		pt.File("报告.txt", "Sample data.\n"), pt.File("byte-\xff", ""),
		pt.File("chunks.log", strings.Repeat("0123456789\n", 400_000)),
	}
	for n := 100; n < 600; n++ {
		items = append(items, pt.File(fmt.Sprint("many/", n), fmt.Sprintln(n%7)))
	}
	for i := range items {
		items[i].Modified = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	}
	pt.WantTree(t, chat.Tree(ctx, first, nil), items)
}
