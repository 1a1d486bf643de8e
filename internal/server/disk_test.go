package server_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// onSmallDisk runs a server whose database, sandboxes and archives share 128 MiB.
func onSmallDisk(t *testing.T, body func(a apiCaller, dir string)) {
	testenv.OnSmallDisk(t, 128<<20, func(dir string) {
		reserve := disk.NewReserve(dir)
		apiEqual(t, "the disk's size", reserve.Space().Size, 128<<20)
		apiMust(t, reserve.Refill())
		provider := localtest.New(t, local.Options{Dir: filepath.Join(dir, "sandboxes"), Reserve: reserve})
		archiver, err := archive.New(archive.Options{Dir: filepath.Join(dir, "archives"), Reserve: reserve})
		apiMust(t, err)
		body(apiStart(t, servertest.Options{
			DB:       dbtest.Open(t, db.Options{Database: filepath.Join(dir, "sandboard.db"), Reserve: reserve}),
			Archiver: archiver, Reserve: reserve, Providers: []sandbox.NamedProvider{{Name: "local", Provider: provider}},
		}), dir)
	})
}

func TestOnAFullDiskAnAdminSignsInFindsWhatIsLargeAndDeletesIt(t *testing.T) {
	onSmallDisk(t, func(a apiCaller, dir string) {
		const other = "/tenants/globex/sessions/small"
		a.working(other)
		id := a.working(apiChat)
		a.ok("POST "+apiChat+"/exec", `{"command": "head -c 200000000 /dev/urandom > filler"}`).has("exit_code=1")
		a.ok("POST "+apiChat+"/pause", "")
		a.refused(http.StatusInsufficientStorage, "disk_full", "PUT "+other+"/file?path=/workspace/more", "more")

		// As dashboard sign-in-link does, from a connection of its own.
		beside := dbtest.Open(t, db.Options{Database: filepath.Join(dir, "sandboard.db"), Beside: true, Reserve: disk.NewReserve(dir)})
		access, err := auth.New(auth.Options{Store: beside})
		apiMust(t, err)
		_, err = access.AdminLink(t.Context(), a.URL)
		apiMust(t, err)
		a.Person("lee@example.com", auth.Admin).Get("/").Want(http.StatusOK, "The data disk is full", "Largest sessions", "acme/")
		a.Admin.Get("/metrics").Want(http.StatusOK, "sandboard_disk_free_bytes", "sandboard_disk_reserve_bytes")
		a.get("/disk").has("full=true").list("largest")[0].has("tenant=acme")
		a.as(auth.Viewer, "globex").get("/disk").only("largest").has("session=small")

		draft := a.want(http.StatusCreated, "POST /plans", `{"action": "reclaim", "sandbox_ids": ["`+id+`"]}`)
		a.apply(draft, `{"reason": "full"}`).has("tally.failed=1")
		a.apply(draft, `{"reason": "full", "archive": false}`).has("tally.done=1")
		a.ok("PUT "+other+"/file?path=/workspace/more", "more")
		a.Admin.Get("/").Want(http.StatusOK).Without("The data disk")
	})
}

func TestARestoreThatDoesNotFitLeavesNothingBehind(t *testing.T) {
	onSmallDisk(t, func(a apiCaller, _ string) {
		id := a.working(apiChat)
		// One word, repeated, packs small. Another session's files take the room that they would need.
		a.ok("POST "+apiChat+"/exec", `{"command": "yes | head -c 80000000 > x"}`)
		a.apply(a.want(http.StatusCreated, "POST /plans", `{"action": "reclaim", "sandbox_ids": ["`+id+`"]}`), `{"reason": "idle"}`).has("tally.done=1")
		const other = "/tenants/acme/sessions/other"
		a.working(other)
		a.ok("POST "+other+"/exec", `{"command": "head -c 60000000 /dev/zero > y"}`)
		archive := a.get(apiChat + "/archives").only("items").text("id")
		a.refused(http.StatusInsufficientStorage, "disk_full", "POST "+apiChat+"/restore", `{"archive_id": "`+archive+`"}`)
		testenv.Eventually(t, apiPatience, "the half-filled sandbox to go", func() bool { return len(a.get("/sandboxes").list("items")) == 1 })
		a.ok("PUT "+other+"/file?path=/workspace/more", strings.Repeat("x", 1<<20))
	})
}
