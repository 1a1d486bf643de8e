package server_test

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func (a apiCaller) sh(line string) string {
	a.t.Helper()
	return a.ok("POST "+apiChat+"/exec", fmt.Sprintf(`{"command": %q}`, line)).has("exit_code=0", "stderr=").text("stdout")
}

func (a apiCaller) checkpoint() string {
	a.t.Helper()
	return a.want(http.StatusCreated, "POST "+apiChat+"/checkpoints", "").text("id")
}

// withoutSteps leaves only the checkpoints that are asked for.
func withoutSteps(opts servertest.Options) servertest.Options {
	policy := fleet.DefaultPolicy()
	policy.CheckpointAfter = 0
	opts.Policy = &policy
	return opts
}

func excluding(t *testing.T, patterns ...string) servertest.Options {
	archiver, err := archive.New(archive.Options{Dir: t.TempDir(), Exclude: patterns})
	apiMust(t, err)
	return servertest.Options{Archiver: archiver}
}

func TestARewindWritesOnlyTheDifference(t *testing.T) {
	t.Parallel()
	withoutSyncer := excluding(t, "node_modules")
	withoutSyncer.Providers = []sandbox.NamedProvider{{Name: "local", Provider: noSyncer{localtest.New(t, local.Options{})}}}
	for name, opts := range map[string]servertest.Options{"by a syncer": excluding(t, "node_modules"), "by export and import": withoutSyncer} {
		t.Run(name, func(t *testing.T) {
			a := commandsStart(t, opts)
			const listing = `find . -name node_modules -prune -o -name app -prune -o -printf '%p %y %m %l\n' | sort; cat edited was-file was-folder/a sealed/a other/a; du -k sparse | cut -f1`
			a.sh(`mkdir was-folder other sealed empty; for f in same edited was-file was-folder/a other/a sealed/a; do echo $f > $f; done; chmod 555 sealed; ln -s same link; truncate -s 50M sparse`)
			before, inode, good := a.sh(listing), a.sh("stat -c '%i %z' same"), a.checkpoint()
			a.sh(`echo new > edited; chmod 700 edited; rm -r was-file was-folder empty sparse; mkdir was-file; echo x > was-file/x; ln -s other was-folder; ln -sf edited link
				echo new > sealed/a; mkdir -p app/node_modules; echo installed > app/node_modules/a; echo x > app/main; echo x > "$(printf 'byte-\377')"; echo installed > /tmp/package`)

			preview := a.get(apiChat + "/rewind?checkpoint_id=" + good)
			done := a.ok("POST "+apiChat+"/rewind", `{"checkpoint_id": "`+good+`"}`).has("changes=" + preview.text("changes"))
			apiEqual(t, "the files", a.sh(listing), before)
			apiEqual(t, "what is left alone", a.sh("stat -c '%i %z' same; cat app/node_modules/a /tmp/package; ls app"), inode+"installed\ninstalled\nnode_modules\n")
			a.ok("POST "+apiChat+"/rewind", `{"checkpoint_id": "`+done.text("saved_checkpoint_id")+`"}`)
			apiEqual(t, "after the undo", a.sh("cat edited was-file/x app/main byte-*; readlink was-folder"), "new\nx\nx\nx\nother\n")
		})
	}
}

type noSyncer struct{ sandbox.Provider }

func (p noSyncer) Features() sandbox.Features {
	has := p.Provider.Features()
	has.Syncers = nil
	return has
}

func TestARewindKillsACommandOnlyAfterSayingSo(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.sh("echo good > log")
	good, command := a.checkpoint(), a.start("for i in $(seq 6000); do echo more >> log; sleep 0.01; done", `"background": true`)
	a.get(apiChat + "/rewind?checkpoint_id=" + good).has("running=[" + path.Base(command) + "]")
	a.refused(http.StatusConflict, "conflict", "POST "+apiChat+"/rewind", `{"checkpoint_id": "`+good+`"}`, "stop_commands")
	a.get(command).has("state=running")
	a.ok("POST "+apiChat+"/rewind", `{"checkpoint_id": "`+good+`", "stop_commands": true, "reason": "start over"}`)
	a.ended(command).has("state=killed", "cause=signal", "reason=start over")
	apiEqual(t, "the file", a.sh("cat log"), "good\n")
}

func TestSupportBringsBackSingleFilesWithAReason(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.sh("mkdir -p deep/er; echo good > deep/er/report; echo good > notes")
	good := a.checkpoint()
	a.sh("rm -r deep notes; mkdir notes; echo new > extra")
	bad, support := a.checkpoint(), a.as(auth.Support)
	apiEqual(t, "versions", support.all(apiChat+"/versions?path=/workspace/deep/er/report", "change"), []string{"removed", "added"})
	rewind := func(rest string) string { return `{"checkpoint_id": "` + good + `"` + rest + `}` }
	const route, why = "POST " + apiChat + "/rewind", `, "reason": "SUP-1"`

	support.refused(http.StatusForbidden, "forbidden", route, rewind(why), "single files")
	support.refused(http.StatusForbidden, "forbidden", route, rewind(why+`, "paths": ["/workspace/deep"]`), "single files")
	support.refused(http.StatusForbidden, "forbidden", route, rewind(why+`, "paths": ["/workspace/notes"]`), "single files")
	support.refused(http.StatusNotFound, "file_not_found", route, rewind(why+`, "paths": ["/workspace/extra"]`))
	support.refused(http.StatusBadRequest, "invalid_request", route, rewind(`, "paths": ["/workspace/deep/er/report"]`), "reason")
	a.refused(http.StatusBadRequest, "invalid_request", route, rewind(`, "paths": []`), "paths is empty")
	a.refused(http.StatusBadRequest, "invalid_request", route, rewind(`, "paths": ["/workspace/../etc"]`))
	a.get(apiChat + "/diff?from=" + bad).has("items=[]")

	support.ok(route, rewind(why+`, "paths": ["/workspace/deep/er/report"]`)).has("changes.added=1")
	apiEqual(t, "the files", a.sh("cat deep/er/report extra"), "good\nnew\n")
	a.get("/audit?action=workspace.rewound").only("items").has("actor=support-token", "reason=SUP-1", "path=/workspace/deep/er/report")
}

func TestOnlyAnAdminSkipsTheSaveAndTheAuditSaysSo(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, withoutSteps(servertest.Options{}))
	a.sh("echo good > notes")
	good := a.checkpoint()
	for route, request := range map[string]struct{ body, action string }{
		"POST " + apiChat + "/rewind":  {`"checkpoint_id": "` + good + `", "paths": ["/workspace/notes"]`, "workspace.rewound"},
		"POST " + apiChat + "/restore": {`"archive_id": "` + good + `"`, "sandbox.restored"},
	} {
		a.sh("echo ruined > notes")
		body := `{"skip_save": true, ` + request.body
		for _, role := range []auth.Role{auth.App, auth.Support} {
			a.as(role).refused(http.StatusForbidden, "forbidden", route, body+`, "reason": "OPS-7"}`)
		}
		a.refused(http.StatusBadRequest, "invalid_request", route, body+"}", "reason")
		a.ok(route, body+`, "reason": "OPS-7"}`)
		apiEqual(t, "the file", a.sh("cat notes"), "good\n")
		entry := a.get("/audit?action=" + request.action).only("items").has("reason=OPS-7")
		apiEqual(t, "the audit says so", strings.Contains(entry.text("detail"), "were not saved"), true)
	}
	apiEqual(t, "the checkpoints", a.all(apiChat+"/checkpoints", "id"), []string{good})
}

func TestADiffIsContentAndOnlyLooks(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, withoutSteps(servertest.Options{}))
	a.sh("echo one > a; echo gone > b; head -c 9 /dev/zero > c")
	first := a.checkpoint()
	a.sh("echo two > a; rm b; head -c 8 /dev/zero > c; mkdir many; cd many; touch $(seq 250)")
	second := a.checkpoint()
	a.sh("echo three > a")
	active := a.ok("POST "+apiChat+"/pause", "").text("last_active")

	between, support := apiChat+"/diff?from="+first+"&to="+second, a.as(auth.Support)
	apiEqual(t, "changes", len(support.all(between, "path")), 253)
	support.get(between+"&path=/workspace/a&reason=SUP-2").has("patch=--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n", "changes.modified=1")
	a.get("/audit?action=file.viewed").list("items")[0].has("path=/workspace/a", "reason=SUP-2", "detail=a diff of checkpoint "+first+" and "+second)
	support.get(between+"&path=/workspace/c").has("no_patch=binary").only("items").has("size_before=9", "size_after=8")
	support.get(apiChat + "/diff?to=" + second + "&path=/workspace/b").only("items").has("change=removed")
	support.get(apiChat+"/diff?path=/workspace/a").has("from="+second, "patch=--- a/a\n+++ b/a\n@@ -1 +1 @@\n-two\n+three\n")
	a.call("GET "+apiChat+"/file?path=/workspace/b&archive="+first, "").Want(http.StatusOK, "gone")
	a.get(apiChat).has("state=paused", "last_active="+active)

	a.as(auth.Viewer).refused(http.StatusForbidden, "forbidden", "GET "+between, "")
	a.working("/tenants/acme/sessions/other")
	a.refused(http.StatusNotFound, "archive_not_found", "GET /tenants/acme/sessions/other/diff?from="+first, "")
}

func TestASparseFileIsRestoredOnADiskThatCouldNotHoldItFilled(t *testing.T) {
	testenv.OnSmallDisk(t, 8<<20, func(dir string) {
		provider := localtest.New(t, local.Options{Dir: dir})
		a := apiStart(t, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "local", Provider: provider}}})
		box := sandbox.ID(a.working(apiChat))
		apiMust(t, provider.Workspace(box).Import(t.Context(), providertest.TreeOf(providertest.File("sparse", strings.Repeat("\x00", 50<<20)))))
		a.checkpoint()
		apiMust(t, provider.Delete(t.Context(), box))
		a.ok("POST /scans", "")
		a.ok("POST "+apiChat+"/resolve", "").has("outcome=restored")
		a.get(apiChat + "/stat?path=/workspace/sparse").has("size=" + fmt.Sprint(float64(50<<20)))
	})
}

func TestTheZipOfACheckpointNamesWhatThatLeftOut(t *testing.T) {
	t.Parallel()
	archiver, err := archive.New(archive.Options{Dir: t.TempDir(), Exclude: []string{"node_modules"}})
	apiMust(t, err)
	a := commandsStart(t, servertest.Options{Archiver: archiver})
	a.sh("mkdir node_modules; touch a node_modules/b")
	body := a.call("GET "+apiChat+"/zip?archive="+a.checkpoint(), "").Want(http.StatusOK).Body
	files, err := zip.NewReader(strings.NewReader(body), int64(len(body)))
	apiMust(t, err)
	if named, err := fs.ReadFile(files, "LEFT-OUT.txt"); !strings.Contains(string(named), "/workspace/node_modules") {
		t.Errorf("it says %q, %v", named, err)
	}
}
