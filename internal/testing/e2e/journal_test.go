package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// savedStep is an item of GET S/steps.
type savedStep struct {
	ID, Kind, Text string
	Shared         bool
	Checkpoint     string `json:"checkpoint_id"`
	Changes        []struct{ Path, Change string }
}

// savedSteps returns a session's steps, oldest first.
func (a api) savedSteps(name string) []savedStep {
	a.t.Helper()
	all := list[savedStep](a, sessionPath(name)+"/steps", nil)
	slices.Reverse(all)
	return all
}

// blame describes a file's versions, oldest first, as "content: step". Of a step it gives the text, or else the kind.
func (a api) blame(name, file string) (lines []string) {
	a.t.Helper()
	type version struct {
		Checkpoint string `json:"checkpoint_id"`
		Change     string
		Size       int
		Shared     bool
		Step       struct{ Kind, Text string }
	}
	query := url.Values{"path": {"/workspace/" + file}}
	for _, v := range slices.Backward(list[version](a, sessionPath(name)+"/versions", query)) {
		content := fmt.Sprint(v.Size, " bytes")
		if v.Change == "removed" {
			content = v.Change
		} else if v.Size < 100 {
			content = strings.TrimSpace(a.call("GET", filePath(name, file)+"&archive="+v.Checkpoint, ""))
		}
		cause := v.Step.Text
		if v.Step.Kind != "command" && v.Step.Kind != "file" {
			cause = v.Step.Kind
		}
		if v.Shared {
			cause = "nobody"
		}
		lines = append(lines, content+": "+cause)
	}
	return lines
}

// expectBlame waits for the versions to be saved, without asking for that.
func (a api) expectBlame(name, file string, want ...string) {
	a.t.Helper()
	var got []string
	saved := testenv.Within(patience, func() bool {
		got = a.blame(name, file)
		return len(got) >= len(want)
	})
	if !saved || !slices.Equal(got, want) {
		a.t.Errorf("the versions of %s are %q, want %q", file, got, want)
	}
}

func TestEveryChangeHasItsCause(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	config := "policy: {checkpoint_after: 400ms}\nproviders:\n  - {name: local, type: local}\n" + dockerProvider(t, "docker")
	server := install(t, config).start()
	mapper := buildMapper(t)
	for seed, provider := range []string{"local", "docker"} {
		run := func(name string, test func(a api, chat string)) {
			t.Run(name+"/"+provider, func(t *testing.T) {
				a := api{t, server.url}
				chat := a.beginOn(provider, strings.ToLower(name))
				test(a, chat)
			})
		}
		withMapper := func(a api, chat string) {
			a.call("PUT", filePath(chat, "mapper"), mapper)
			a.shell(chat, "chmod +x mapper && mv mapper /tmp/")
		}
		run("RandomCommands", func(a api, chat string) {
			withMapper(a, chat)
			a.savesEachRandomStep(chat, uint64(seed))
		})
		run("Leftovers", func(a api, chat string) {
			withMapper(a, chat)
			a.savesWhatLeftoversWrite(chat)
		})
		run("CallsAndRewinds", api.blamesCallsAndRewinds)
		run("Overlap", api.blamesNobodyForAnOverlap)
		run("LargeFiles", api.savesLargeFiles)
		run("PauseAndEnd", api.savesStepsBeforeAPauseAndAnEnd)
	}
}

func (a api) blamesCallsAndRewinds(chat string) {
	// A server that only waits is no suspect.
	a.call("POST", sessionPath(chat)+"/commands", `{"command": "exec sleep 600", "background": true}`)
	a.shell(chat, "cat notes; sleep 0.1")
	a.shell(chat, "echo better > notes")
	a.call("PUT", filePath(chat, "notes"), "ruined")
	a.shell(chat, "ls")
	a.call("DELETE", filePath(chat, "notes"), "")
	history := []string{"good: write notes", "better: echo better > notes", "ruined: write notes", "removed: remove notes"}
	a.expectBlame(chat, "notes", history...)

	steps := a.savedSteps(chat)
	better := steps[slices.IndexFunc(steps, func(s savedStep) bool { return s.Text == "echo better > notes" })]
	a.call("POST", sessionPath(chat)+"/rewind", `{"checkpoint_id": "`+better.Checkpoint+`", "paths": ["/workspace/notes"]}`)
	a.expectBlame(chat, "notes", append(history, "better: rewind")...)
}

func (a api) savesWhatLeftoversWrite(chat string) {
	a.shell(chat, "mkfifo /tmp/gate; (read -r text < /tmp/gate; echo $text > later) >/dev/null 2>&1 &")
	// The text passes through a second pipe, so that the leftover writes only once this command has ended.
	a.shell(chat, "(while kill -0 $$; do sleep 0.05; done; sleep 0.5; echo alone > /tmp/gate) >/dev/null 2>&1 &")
	a.expectBlame(chat, "later", "alone: background")

	a.shell(chat, "/tmp/mapper >/dev/null 2>&1 & until grep -qs OLD db; do sleep 0.05; done")
	a.shell(chat, "touch go; until grep -qs NEW db; do sleep 0.05; done")
	isNew := func(version string) bool { return strings.HasPrefix(version, "NEW: ") }
	testenv.Eventually(a.t, patience, "the write through a mapping to be saved", func() bool {
		return slices.ContainsFunc(a.blame(chat, "db"), isNew)
	})
	if got := a.blame(chat, "db"); !slices.Contains(got, "NEW: nobody") {
		a.t.Errorf("the versions of db are %q, want nobody blamed for NEW", got)
	}
}

func (a api) blamesNobodyForAnOverlap(chat string) {
	const other = "until [ -e /tmp/go ]; do sleep 0.02; done; echo theirs > theirs; touch /tmp/done; sleep 600"
	a.call("POST", sessionPath(chat)+"/commands", `{"command": "`+other+`"}`)
	a.shell(chat, "echo mine > mine; touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.02; done")
	a.expectBlame(chat, "theirs", "theirs: nobody")
	a.expectBlame(chat, "mine", "mine: nobody")
}

func (a api) savesLargeFiles(chat string) {
	const write = "head -c 17000000 /dev/urandom > /tmp/large; mv /tmp/large ."
	a.shell(chat, write)
	testenv.Eventually(a.t, patience, "the large file to be saved", func() bool {
		return slices.Contains(a.blame(chat, "large"), "17000000 bytes: "+write)
	})
}

func (a api) savesStepsBeforeAPauseAndAnEnd(chat string) {
	a.shell(chat, "echo 1 > notes")
	a.shell(chat, "echo 2 > notes")
	a.call("POST", sessionPath(chat)+"/pause", "{}")
	history := []string{"good: write notes", "1: echo 1 > notes", "2: echo 2 > notes"}
	a.expectBlame(chat, "notes", history...)
	a.shell(chat, "echo 3 > notes")
	a.shell(chat, "echo 4 > notes")
	a.call("DELETE", sessionPath(chat), "")
	a.expectBlame(chat, "notes", append(history, "3: echo 3 > notes", "4: echo 4 > notes")...)
	testenv.Eventually(a.t, patience, "the archive", func() bool { return len(a.archives(chat)) > 0 })
	if newest := list[struct{ Cause string }](a, sessionPath(chat)+"/checkpoints", nil)[0]; newest.Cause != "archive" {
		a.t.Errorf("the newest checkpoint is %+v", newest)
	}
}

// In a bucket only a turn's first step is saved at once, so the others are still in the sandbox when the server dies.
func TestStepsOutliveTheServerAndTheDatabaseInAFewObjects(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	s3 := s3test.Start(t)
	const chat, steps = "acme/busy", 40
	settings := bucket(s3, s3.Endpoint)
	in := install(t, settings+"policy: {checkpoint_after: 1h}\n")
	in.env["SANDBOARD_DEPLOYMENT"] = "prod" // Otherwise the name would go with the database.
	server := in.start()
	server.begin(chat, "{}", "notes", "good")
	history := []string{"good: write notes"}
	server.expectBlame(chat, "notes", history...)
	for i := range steps {
		line := fmt.Sprintf("echo %d > notes", i)
		server.shell(chat, line)
		history = append(history, fmt.Sprintf("%d: %s", i, line))
	}
	if saved := server.blame(chat, "notes"); len(saved) > 1 {
		t.Fatalf("the turn was saved as it went: %q", saved)
	}
	server.kill()

	must(t, os.WriteFile(in.path("sandboard.yaml"), []byte(settings+"policy: {checkpoint_after: 400ms}\n"), 0o600))
	server = in.start()
	server.shell(chat, "true")
	server.expectBlame(chat, "notes", history...)
	var objects []string
	everything := minio.ListObjectsOptions{Prefix: "checkpoints/", Recursive: true}
	for object := range s3test.Client(t, s3).ListObjects(t.Context(), s3.Bucket, everything) {
		objects = append(objects, object.Key)
	}
	if len(objects) == 0 || len(objects) > 8 {
		t.Errorf("%d steps took %d objects: %q", steps, len(objects), objects)
	}
	server.stop()
	in.succeeds("verify")

	files, _ := filepath.Glob(in.path("sandboard/sandboard.db*"))
	for _, file := range files {
		must(t, os.Remove(file))
	}
	server = in.start()
	server.call("PUT", sessionPath(chat), "{}")
	if found := server.blame(chat, "notes"); len(found) != len(history) || found[5] != "4: nobody" {
		t.Errorf("after the database was lost, the versions are %q", found)
	}
	server.end(chat)
}
