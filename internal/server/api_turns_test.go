package server_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// turn runs some commands as a turn, and returns the route that undoes it.
func (a apiCaller) turn(id string, lines ...string) (undo string) {
	a.t.Helper()
	a.want(http.StatusCreated, "PUT "+apiChat+"/turns/"+id, `{"title": "About `+id+`"}`)
	for _, line := range lines {
		a.sh(line)
	}
	return "POST " + apiChat + "/turns/" + id + "/undo"
}

// tree lists the workspace, with each file's content.
func (a apiCaller) tree() string {
	a.t.Helper()
	return strings.TrimSpace(a.sh(`find * | sort | while read -r f; do
		[ -f "$f" ] && printf '%s=%s ' "$f" "$(cat "$f")" || printf '%s/ ' "$f"; done`))
}

func TestStepsAndTurnsAreListedWithTheirChanges(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.turn("one", "echo 1 > a; mkdir d; echo 2 > d/b", "cat a")
	a.turn("two", "seq 150 | xargs touch")
	failed := a.ok("POST "+apiChat+"/exec", `{"command": "rm a; exit 3"}`).text("id")
	a.ok("PUT "+apiChat+"/turns/one", `{"title": "Renamed"}`).has("title=Renamed", "steps=2")
	a.ok("PUT "+apiChat+"/file?path=/workspace/last", "x")
	a.checkpoint()

	turns := a.get(apiChat + "/turns").list("items")
	turns[0].has("id=two", "title=About two", "steps=3", "failed=1", "change_count=152")
	turns[1].has("id=one", "steps=2", "failed=0", "change_count=2")
	steps := a.get(apiChat + "/steps?turn=two").list("items")
	steps[0].has("kind=file", "text=write last", "turn=two", "shared=false").only("changes").has("change=added")
	steps[1].has("id="+failed, "kind=command", "failed=true").only("changes").has("path=/workspace/a", "change=removed")
	apiEqual(t, "the changes listed", len(steps[2].has("change_count=150").list("changes")), 100)
	a.call("GET "+apiChat+"/file?path=/workspace/a&archive="+steps[2].text("checkpoint_id"), "").Want(http.StatusOK, "1")
	apiEqual(t, "the steps, paged", len(a.all(apiChat+"/steps?limit=2", "id")), 5)

	for _, path := range []string{"/steps", "/versions?path=/workspace/a"} {
		a.call("GET "+apiChat+path, "").Want(http.StatusOK, "rm a")
		a.as(auth.Viewer).call("GET "+apiChat+path, "").Want(http.StatusOK).Without("rm a")
	}
	a.refused(http.StatusNotFound, "not_found", "GET "+apiChat+"/steps?turn=three", "")
	a.refused(http.StatusBadRequest, "invalid_request", "PUT "+apiChat+"/turns/a%20b", "")
	a.refused(http.StatusNotFound, "not_found", "POST "+apiChat+"/turns/three/undo", "")
	a.refused(http.StatusConflict, "conflict", a.turn("idle", "ls"), "", "no recorded changes")
}

func TestUndoingATurnPutsBackOnlyWhatItChanged(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	first := a.turn("one", "echo 1 > a; echo 1 > b; mkdir old; echo 1 > old/c")
	second := a.turn("two", "echo 2 > a", "rm -r old", "mkdir new; echo 2 > new/d", "echo 2 > b; echo 1 > b")
	a.turn("three", "echo 3 > new/e; echo 3 > b")
	support := a.as(auth.Support)

	support.get(apiChat+"/turns/two/undo").has("changed_since=[]", "changes.modified=1", "changes.added=1", "changes.removed=1")
	support.refused(http.StatusBadRequest, "invalid_request", second, "", "reason is required")
	support.ok(second, `{"reason": "SUP-4"}`).has("changes.modified=1")
	apiEqual(t, "the files", a.tree(), "a=1 b=3 new/ new/e=3 old/ old/c=1")
	a.ok(second, "").has("changes.modified=0", "changes.added=0", "changes.removed=0")

	var undo string
	for _, turn := range a.get(apiChat + "/turns").list("items") {
		if turn.text("kind") == "undo" {
			undo = turn.text("id")
		}
	}
	support.ok("POST "+apiChat+"/turns/"+undo+"/undo", `{"reason": "SUP-4"}`)
	apiEqual(t, "the files after the undo's undo", a.tree(), "a=2 b=3 new/ new/d=2 new/e=3")
	a.ok(first, `{"force": true}`)
	apiEqual(t, "the files with no first turn", a.tree(), "new/ new/d=2 new/e=3")
}

func TestAnUndoNamesWhatChangedAgainAndStopsNothingForIt(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.turn("one", "echo 1 > a; echo 1 > b; echo 1 > c")
	undo := a.turn("two", "echo 2 > a; echo 2 > b; rm c; mkdir c; echo 2 > c/in")
	a.turn("three", "echo 3 > b; echo 3 > c/later")
	holder := a.start("exec >> a; sleep 901", "")
	a.awaitSleepers("901")
	const present = "a=2 b=3 c/ c/in=2 c/later=3"

	a.refused(http.StatusConflict, "conflict", undo, `{"stop_commands": true}`, "/workspace/b, /workspace/c/later", "force")
	a.refused(http.StatusBadRequest, "invalid_request", undo, `{"force": true, "keep_changed": true}`)
	a.refused(http.StatusConflict, "conflict", undo, `{"force": true}`, "stop_commands")
	a.get(holder).has("state=running")
	apiEqual(t, "the files", a.tree(), present)

	a.ok(undo, `{"keep_changed": true, "stop_commands": true}`)
	a.get(holder).has("state=killed")
	apiEqual(t, "with the later work kept", a.tree(), "a=1 b=3 c/ c/later=3")
	a.ok("POST "+apiChat+"/pause", "")
	a.ok(undo, `{"force": true}`).has("outcome=resumed")
	apiEqual(t, "with force", a.tree(), "a=1 b=1 c=1")
}

func TestAnUndosPageOverwritesOnlyTheConflictsThatItShowed(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.turn("one", "echo 1 > a; echo 1 > b")
	a.turn("two", "echo 2 > a; echo 2 > b")
	a.turn("three", "echo 3 > a")
	sam, page := a.Person("sam", auth.Support), chatPage+"/turns/two/undo"
	confirm := func(preview *servertest.Reply) *servertest.Reply {
		seen := regexp.MustCompile(`name="seen" value="(\w+)"`).FindStringSubmatch(preview.Body)[1]
		return sam.Form(page, "reason", "SUP-5", "conflicts", "overwrite", "seen", seen)
	}
	stale := sam.Get(page).Want(http.StatusOK, "About two", "has also changed 1 of these")
	a.sh("echo 3 > b")
	confirm(stale).Want(http.StatusConflict, "more files have changed since the preview")
	apiEqual(t, "the files", a.tree(), "a=3 b=3")
	confirm(sam.Get(page).Want(http.StatusOK, "has also changed 2 of these")).Want(http.StatusSeeOther)
	apiEqual(t, "the files", a.tree(), "a=1 b=1")
}

func TestADatabaseGoesBackWithItsCompanionFiles(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/python3", "apt-get install python3")
	a := commandsStart(t, servertest.Options{})
	// Leaving without a close keeps the rows in the log.
	query := func(sql string) string {
		return fmt.Sprintf(`python3 -c "import os, sqlite3; d = sqlite3.connect('app.db', isolation_level=None); %s"`, sql)
	}
	const bad = `d.executescript('insert into t values (2); create table u(y); drop table t'); os._exit(0)`
	rows := query(`print(d.execute('select x from t').fetchall())`)
	a.turn("one", query(`d.executescript('pragma journal_mode=wal; create table t(x); insert into t values (1)')`), "echo 1 > trip")
	good := a.checkpoint()

	a.sh(query(bad) + "; echo 2 > trip; echo mine > trip-journal")
	body := `{"checkpoint_id": "` + good + `", "paths": ["/workspace/app.db", "/workspace/trip"], "reason": "SUP-6"}`
	a.as(auth.Support).ok("POST "+apiChat+"/rewind", body)
	apiEqual(t, "the rows, and a file that is no companion", a.sh(rows+"; cat trip-journal"), "[(1,)]\nmine\n")

	a.ok(a.turn("two", query(bad)), "")
	apiEqual(t, "the rows after an undo", a.sh(rows), "[(1,)]\n")
}

func TestWhatARewindWritesIsNewerThanTheBuildAndInItsOldOrder(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.sh("echo stale > built; echo good > source; touch -d 2020-01-01 built; touch -d 2020-01-02 source")
	good := a.checkpoint()
	for _, paths := range []string{`, "paths": ["/workspace/source"]`, ""} {
		a.sh("echo bad > source; echo bad > built")
		a.ok("POST "+apiChat+"/rewind", `{"checkpoint_id": "`+good+`"`+paths+`}`)
		apiEqual(t, "what is newer than the build", a.sh("find source -newer built -newermt 2021-01-01"), "source\n")
	}
}

func TestGitTakesTheNextCommandAfterGoingBack(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/git", "apt-get install git")
	a := commandsStart(t, servertest.Options{})
	const commit = "git add -A && git -c user.name=Sample -c user.email=sample@example.com commit -qm next"
	a.turn("one", "git init -qb main; echo 1 > a; "+commit, "touch .git/index.lock .git/refs/heads/main.lock")
	locked := `{"checkpoint_id": "` + a.checkpoint() + `"}`
	for _, meanwhile := range []string{"rm .git/index.lock .git/refs/heads/main.lock", "touch .git/index.lock"} {
		a.sh(meanwhile)
		a.ok("POST "+apiChat+"/rewind", locked)
		a.sh("echo 2 > a; " + commit)
	}

	undo := a.turn("two", "echo 3 > a; "+commit)
	a.turn("three", "git tag kept")
	a.ok(undo, "")
	apiEqual(t, "git", a.sh("git fsck --no-dangling; git status --short; cat a; git show kept:a"), "2\n3\n")
}

func TestSupportUndoesBringingBackADeletedFile(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.sh("echo 1 > a; echo 1 > b")
	good := a.checkpoint()
	a.sh("rm a")
	sam := a.Person("sam", auth.Support)
	sam.Form(chatPage+"/rewind?checkpoint="+good+"&path=/workspace/a", "reason", "SUP-7").Want(http.StatusSeeOther)
	link := regexp.MustCompile(`href="([^"]*)">Undo…`).FindStringSubmatch(sam.Get(chatPage).Body)[1]
	undo := strings.ReplaceAll(link, "&amp;", "&")

	sam.Get(undo).Want(http.StatusOK, "1 removed")
	done := sam.Form(undo, "reason", "SUP-7").Want(http.StatusSeeOther)
	sam.Keeping(done).Get(chatPage).Want(http.StatusOK, "The file is removed").Without("The file is back")
	apiEqual(t, "the files", a.tree(), "b=1")
}
