package archive_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
)

func TestCollectionFreesWhatOnlyDroppedCheckpointsHeld(t *testing.T) {
	dir, random := t.TempDir(), noise(4<<20)
	a := open(t, archive.Options{Dir: dir})
	// Each pack holds one small file that stays, beside a large one that does not.
	var kept []pt.Item
	var all []fleet.Checkpoint
	for i := range 20 {
		kept = append(kept, pt.File(fmt.Sprint(i), fmt.Sprint("file ", i)))
		all = append(all, save(t, a, pt.TreeOf(append(kept, pt.File("scratch", random[i*200_000:][:200_000]))...)))
	}
	elsewhere := open(t, archive.Options{Dir: dir})
	must(t, restoreError(t, elsewhere, all[19]))

	sizes := a.Drop(t, all[:19]...)
	if stored := storedBytes(t, dir); stored > 210_000 || stored-sizes[all[19].ID] > 100 || len(objects(t, dir, "*")) > 3 {
		t.Errorf("%d bytes are left in %v, and measured as %v", stored, objects(t, dir, "*"), sizes)
	}
	// Another replica still has the old packs in its index.
	pt.WantTree(t, elsewhere.Whole(t.Context(), all[19]), append(kept, pt.File("scratch", random[19*200_000:][:200_000])))
	a.Drop(t, all[19])
	wantEmpty(t, dir)
}

func TestCollectionKeepsWhatTheDatabaseHasNotHeardOfUntilAPurge(t *testing.T) {
	dir := t.TempDir()
	a, shared := open(t, archive.Options{Dir: dir}), pt.File("shared", noise(100_000))
	old, unknown := save(t, a, pt.TreeOf(shared)), save(t, a, pt.TreeOf(shared, pt.File("new", "new")))
	a.Rows = []fleet.Checkpoint{old}
	a.Drop(t, old)
	must(t, restoreError(t, a, unknown))

	// A purge that an old database remembers must not take what came after it.
	a.Drop(t, fleet.Checkpoint{ID: "purge-1", Cause: fleet.CausePurge, Created: old.Created})
	must(t, restoreError(t, a, unknown))
	must(t, a.WriteOwner(t.Context(), fleet.Owner{User: "user@example.com"}))
	a.Drop(t, fleet.Checkpoint{ID: "purge-2", Cause: fleet.CausePurge, Created: time.Now()})
	wantEmpty(t, dir)
}

func TestAStalledCollectionDeletesNothingThatALaterSaveNeeds(t *testing.T) {
	dir := t.TempDir()
	a, again := open(t, archive.Options{Dir: dir}), []pt.Item{pt.File("again", noise(100_000))}
	dropped, kept := save(t, a, pt.TreeOf(again...)), save(t, a, pt.TreeOf(pt.File("kept", "kept")))
	dropped.Ready, dropped.Dropped, a.Rows = false, true, []fleet.Checkpoint{kept}
	var later fleet.Checkpoint
	_, err := open(t, archive.Options{Dir: dir}).Collect(t.Context(), func() ([]fleet.Checkpoint, error) {
		later = save(t, a, pt.TreeOf(again...)) // Its content still lies in a pack that is about to go.
		return []fleet.Checkpoint{kept, dropped}, nil
	})
	must(t, err)
	pt.WantTree(t, a.Whole(t.Context(), later), again)
}

func TestCollectionLeavesTheBlobsOfADamagedCheckpointToBeMended(t *testing.T) {
	dir := t.TempDir()
	a, shared := open(t, archive.Options{Dir: dir}), pt.File("shared", noise(100_000))
	first, second := save(t, a, pt.TreeOf(shared)), save(t, a, pt.TreeOf(shared, pt.File("new", "new")))
	pack, away := objects(t, dir, string(second.ID)+"*.pack")[0], filepath.Join(t.TempDir(), "away")
	must(t, os.Rename(pack, away))
	a.Drop(t, first)
	must(t, os.Rename(away, pack))
	must(t, restoreError(t, a, second))
}

func TestSessionsWhoseNamesDifferInCaseAreKeptApart(t *testing.T) {
	dir := t.TempDir()
	a := open(t, archive.Options{Dir: dir})
	var keys []fleet.SessionKey
	for _, id := range []fleet.SessionID{"Chat", "chat", fleet.SessionID(strings.Repeat("X", 128))} {
		key := fleet.SessionKey{Tenant: "Acme:1", ID: id}
		must(t, a.Archiver.Session("test", key).Claim(t.Context(), fleet.Checkpoint{ID: "k-1"}, fleet.Session{Key: key}.Owner(time.Now())))
		keys = append(keys, key)
	}
	for stored, err := range a.Archiver.Sessions(t.Context(), "test", "Acme:1") {
		must(t, err)
		keys = slices.DeleteFunc(keys, func(key fleet.SessionKey) bool { return key == stored.Key })
	}
	folders, err := filepath.Glob(filepath.Join(dir, "checkpoints/test/*/[cC]hat*"))
	if err != nil || len(keys) > 0 || len(folders) != 2 || strings.EqualFold(folders[0], folders[1]) {
		t.Errorf("%v were not listed, and the folders are %v, %v", keys, folders, err)
	}
}
