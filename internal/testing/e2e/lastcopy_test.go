package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// smallStore makes it quick to pass the limit, and shows that a hole does not.
const smallStore = "archives: {max_size: 8MiB}\npolicy: {checkpoint_after: 1h}\n"

func TestNothingIsLostOrLeftRunningWhenASandboxGoes(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	providers := "providers:\n  - {name: local, type: local}\n" + dockerProvider(t, "docker")
	in := install(t, smallStore+providers)
	server := in.start()
	mapper := buildMapper(t)
	for from, to := range map[string]string{"local": "docker", "docker": "local"} {
		on := func(t *testing.T) api { return api{t, server.url} }
		t.Run("AMappedFileLeaves/"+from, func(t *testing.T) { on(t).movesAMappedFile(mapper, from, to) })
		t.Run("AHoleCostsNothing/"+from, func(t *testing.T) { on(t).skipsAHole(from, to) })
	}
	t.Run("AnEndStopsALoopThatCannotBeArchivedYet", func(t *testing.T) {
		ended := map[string]time.Time{}
		for _, provider := range []string{"local", "docker"} {
			a := api{t, server.url}
			chat := a.startLoop(provider)
			a.shell(chat, "head -c 9000000 /dev/urandom > huge")
			a.call("DELETE", sessionPath(chat), "")
			ended[chat] = time.Now()
			if archives := a.archives(chat); len(archives) > 0 {
				t.Errorf("%s was archived all the same", chat)
			}
		}
		server.kill()
		time.Sleep(tickGap)
		must(t, os.WriteFile(in.path("sandboard.yaml"), []byte(providers), 0o600))
		a := api{t, in.start().url}
		for chat, at := range ended {
			a.expectLoopStopped(chat, at)
		}
	})
}

func keepsHolesInPods(t *testing.T, cluster *kubetest.Cluster) {
	first, second := cluster.Namespace(t), cluster.Namespace(t)
	config := smallStore + "providers:\n" + first.Provider("first", "memory: 128MiB") + second.Provider("second", "memory: 128MiB")
	server := install(t, config).start()
	server.skipsAHole("first", "second")

	// A Pod's files cannot be read while it is paused, so a held one stays, with its processes killed.
	chat := server.startLoop("first")
	server.call("PUT", sessionPath(chat)+"/hold", fmt.Sprintf(`{"until": %q, "reason": "a test"}`, time.Now().Add(time.Hour).Format(time.RFC3339)))
	server.call("DELETE", sessionPath(chat), "")
	ended := time.Now()
	time.Sleep(tickGap)
	server.call("DELETE", sessionPath(chat)+"/hold", "")
	server.expectLoopStopped(chat, ended)
}

func buildMapper(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "mapper")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags", "-s -w", "-o", path, "./testdata/mapper")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	program, err := os.ReadFile(path)
	must(t, err)
	return string(program)
}

// beginOn makes a session on a provider, which is purged when the test ends.
func (a api) beginOn(provider, id string) string {
	name := "acme/" + id + "-" + provider
	a.begin(name, `{"provider": "`+provider+`"}`, "notes", "good")
	a.t.Cleanup(func() { a.end(name) })
	return name
}

func (a api) checkpoint(name string) string {
	a.t.Helper()
	return ask[struct{ ID string }](a, "POST", sessionPath(name)+"/checkpoints", "{}").ID
}

func (a api) moveTo(name, provider string) {
	a.t.Helper()
	const request = `{"action": "move", "tenant": %q, "session": %q, "to": %q}`
	a.expectDone(a.apply(fmt.Sprintf(request, tenantOf(name), idOf(name), provider)), 1)
}

func (a api) movesAMappedFile(mapper, from, to string) {
	chat := a.beginOn(from, "mapped")
	a.call("PUT", filePath(chat, "mapper"), mapper)
	a.shell(chat, `chmod +x mapper; (./mapper; touch done) >/dev/null 2>&1 & until grep -qs OLD db; do sleep 0.05; done`)
	old := a.checkpoint(chat)
	a.shell(chat, `touch go; until [ -e done ]; do sleep 0.05; done`)
	a.moveTo(chat, to)
	a.expectFile(chat, "db", "NEW")
	if got := a.archived(chat, "db"); len(got) != 1 || got[0] != "NEW" {
		a.t.Errorf("the archives hold %q", got)
	}
	if got := a.call("GET", filePath(chat, "db")+"&archive="+old, ""); got != "OLD" {
		a.t.Errorf("the checkpoint holds %q", got)
	}
}

// skipsAHole would fail on the store's limit, or fill the disk, wherever the hole was taken for data.
func (a api) skipsAHole(from, to string) {
	chat := a.beginOn(from, "hole")
	s := sessionPath(chat)
	expectHole := func(name, after string) {
		a.t.Helper()
		got, _ := a.shell(name, `stat -c %s hole; tail -c 4 hole; [ "$(stat -c %b hole)" -lt 100 ] && echo small`)
		if got != "18253611012\nend\nsmall\n" {
			a.t.Errorf("after %s the file is %q", after, got)
		}
	}
	plain := a.checkpoint(chat)
	a.shell(chat, "truncate -s 17G hole; echo end >> hole; echo ruined > notes")
	a.call("POST", s+"/rewind", `{"checkpoint_id": "`+plain+`", "paths": ["/workspace/notes"]}`)
	holed := a.checkpoint(chat)

	a.call("POST", s+"/rewind", `{"checkpoint_id": "`+plain+`"}`)
	a.call("POST", s+"/rewind", `{"checkpoint_id": "`+holed+`"}`)
	expectHole(chat, "a rewind")

	a.call("POST", s+"/fork", `{"id": "`+idOf(chat)+`-fork"}`)
	a.t.Cleanup(func() { a.end(chat + "-fork") })
	expectHole(chat+"-fork", "a fork")

	// A file that its owner may not read sends a container's save the slow way round.
	a.shell(chat, "touch shut; chmod 0 shut")
	a.call("POST", s+"/pause", "")
	a.call("POST", s+"/restore", `{"archive_id": "`+holed+`"}`)
	expectHole(chat, "a restore while paused")

	a.moveTo(chat, to)
	expectHole(chat, "a move")
	a.expectFile(chat, "notes", "good")

	a.call("DELETE", s, "")
	testenv.Eventually(a.t, patience, "the last archive", func() bool { return a.session(chat).Sandbox == nil })
	for _, saved := range list[struct{ Bytes int64 }](a, s+"/archives", nil) {
		if saved.Bytes > 64<<10 {
			a.t.Errorf("an archive counts %d bytes", saved.Bytes)
		}
	}
}

// tickGap is long enough for a loop that still ran to write a later second.
const tickGap = 1200 * time.Millisecond

// startLoop leaves a process behind that no command owns. It ends by itself after two minutes.
func (a api) startLoop(provider string) string {
	chat := "acme/loop-" + provider
	a.begin(chat, `{"provider": "`+provider+`"}`, "notes", "good")
	a.shell(chat, `setsid sh -c 'for i in $(seq 1200); do date +%s >> ticks; sleep 0.1; done' >/dev/null 2>&1 &
		until [ -s ticks ]; do sleep 0.05; done`)
	return chat
}

// expectLoopStopped waits for an ended session's archive, which must hold no tick after a time.
func (a api) expectLoopStopped(chat string, at time.Time) {
	a.t.Helper()
	testenv.Eventually(a.t, patience, "the archive", func() bool { return len(a.archives(chat)) > 0 })
	ticks := strings.Fields(a.archived(chat, "ticks")[0])
	if last, err := strconv.ParseInt(ticks[len(ticks)-1], 10, 64); err != nil || last > at.Unix() {
		a.t.Errorf("%s was ended at %d, and its loop ran until %d (%v)", chat, at.Unix(), last, err)
	}
	a.end(chat)
}

func TestAnAdminRewindsAWorkspaceThatCannotBeSaved(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	server := install(t, smallStore+"providers: [{name: local, type: local}]\n").start()
	chat := server.beginOn("local", "overfull")
	good := server.checkpoint(chat)
	server.call("POST", sessionPath(chat)+"/restore", `{"archive_id": "`+good+`"}`)
	server.shell(chat, "echo ruined > notes; head -c 9000000 /dev/urandom > dataset.bin")

	admin, page := signIn(t, server), "/sessions/"+chat
	admin.visit(page + "/checkpoints")
	admin.ClickText("Restore…")
	admin.Screenshots("restore-unsaved")
	admin.visit(page + "/rewind?checkpoint=" + good)
	admin.WaitText("main", "dataset.bin")
	admin.Type(`#rewind [name="reason"]`, "The agent filled the workspace")
	admin.ExpectError("413")
	admin.Click("#rewind button")
	admin.WaitText("main", "larger than 8.0 MiB")
	admin.WaitText("#rewind", "saved first")
	admin.Click(`#rewind [name="skip_save"]`)
	admin.WaitGone("#rewind .if-saved")
	admin.Screenshots("rewind-unsaved")
	admin.CheckAccessible()
	admin.Click("#rewind button")
	admin.WaitText("#history", "were not saved")
	server.expectFile(chat, "notes", "good")
}
