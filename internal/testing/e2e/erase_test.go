package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// marker is planted in every field.
const marker = "qzxjvkw"

func (a api) plantMarkers(name string) {
	a.t.Helper()
	s := sessionPath(name)
	fill := strings.NewReplacer("MARK", marker).Replace
	a.call("PUT", s, fill(`{"user": "MARK@example.com", "title": "First MARK", "labels": {"MARK": "MARK"}, "env": {"MARK": "MARK"}}`))
	a.call("PUT", s, fill(`{"title": "Second MARK"}`))
	a.call("PUT", filePath(name, marker+"/"+marker+".txt"), marker)
	a.call("GET", filePath(name, marker+"/"+marker+".txt")+"&reason="+marker, "")
	a.call("POST", s+"/exec", fill(`{"command": "echo MARK | tee /tmp/MARK", "cwd": "/workspace/MARK", "env": {"X": "MARK"}}`))
	saved := ask[struct{ ID string }](a, "POST", s+"/checkpoints", fill(`{"name": "MARK"}`)).ID
	a.call("DELETE", filePath(name, marker+"/"+marker+".txt"), "")
	a.call("POST", s+"/rewind", fill(`{"checkpoint_id": "`+saved+`", "paths": ["/workspace/MARK/MARK.txt"], "reason": "MARK"}`))
	a.call("POST", s+"/links", fill(`{"path": "/workspace/MARK/MARK.txt"}`))
	a.call("POST", s+"/fork", fill(`{"id": "fork-MARK"}`))
	a.call("PUT", s+"/hold", fill(`{"until": "`+time.Now().Add(time.Hour).Format(time.RFC3339)+`", "reason": "MARK"}`))
	a.call("DELETE", s+"/hold", "")
	reclaim := ask[plan](a, "POST", "/plans", fmt.Sprintf(`{"action": "reclaim", "tenant": "acme", "session": %q}`, idOf(name))).ID
	a.call("POST", "/plans/"+reclaim+"/apply", fill(`{"reason": "MARK"}`))
	a.expectDone(reclaim, 1)
	a.expectDone(a.applyUndo(reclaim), 1)
	running := ask[struct{ ID string }](a, "POST", s+"/commands", fill(`{"command": "echo MARK; sleep 600"}`)).ID
	a.call("POST", s+"/commands/"+running+"/signal", fill(`{"signal": "KILL", "reason": "MARK"}`))
	a.call("POST", s+"/commands", fill(`{"command": "echo still MARK; sleep 600", "background": true}`))
	a.call("GET", "/audit/export?session="+idOf(name)+"&actor="+marker+"%40example.com", "")
	a.call("GET", "/audit/export?session=acme%2F"+idOf(name), "")
}

func (a api) applyUndo(id string) string {
	a.t.Helper()
	undo := ask[plan](a, "POST", "/plans/"+id+"/undo", "").ID
	a.call("POST", "/plans/"+undo+"/apply", `{"reason": "a test"}`)
	return undo
}

// traces names the places that hold the marker.
func traces(places map[string][]byte) (found []string) {
	for name, content := range places {
		all := append([]byte(name), content...)
		if i := bytes.Index(all, []byte(marker)); i >= 0 {
			found = append(found, fmt.Sprintf("%s: %q", name, all[max(i-120, 0):min(i+60, len(all))]))
		}
	}
	return found
}

// filesIn reads a data folder, but for the large files that hold no data.
func filesIn(t *testing.T, dir string, places map[string][]byte) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if info, _ := os.Stat(path); err == nil && info != nil && !strings.Contains(entry.Name(), "reserve") {
			places[path] = nil
			if info.Mode().IsRegular() {
				places[path], _ = os.ReadFile(path) // It may have been a temporary one.
			}
		}
		return nil
	}))
}

func TestAnErasureLeavesNoMarker(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	t.Run("SQLite and a folder", func(t *testing.T) {
		t.Parallel()
		in := install(t, "")
		erasesEveryMarker(t, in, func(places map[string][]byte) {})
	})
	t.Run("PostgreSQL and a bucket", func(t *testing.T) {
		t.Parallel()
		s3, database := s3test.Start(t), dbtest.PostgresURL(t)
		in, client := install(t, bucket(s3, s3.Endpoint)), s3test.Client(t, s3)
		in.env["SANDBOARD_DATABASE"] = database
		erasesEveryMarker(t, in, func(places map[string][]byte) {
			dump, err := exec.Command(testenv.Program(t, "pg_dump", "apt-get install postgresql"), database).Output()
			must(t, err)
			places["the dump"] = dump
			for object := range client.ListObjects(t.Context(), s3.Bucket, minio.ListObjectsOptions{Recursive: true}) {
				content, err := client.GetObject(t.Context(), s3.Bucket, object.Key, minio.GetObjectOptions{})
				must(t, cmp.Or(object.Err, err))
				places[object.Key], _ = io.ReadAll(content) // It may have been a temporary one.
			}
		})
	})
}

func erasesEveryMarker(t *testing.T, in *installation, more func(map[string][]byte)) {
	const name = "acme/chat-" + marker
	server := in.start()
	search := func() []string {
		places := map[string][]byte{}
		for _, list := range []string{"/sessions", "/sessions?q=" + marker, "/sandboxes", "/events", "/audit", "/plans", "/usage"} {
			places[strings.ReplaceAll(list, marker, "")] = []byte(server.call("GET", list, ""))
		}
		filesIn(t, in.path("sandboard"), places)
		more(places)
		return traces(places)
	}
	server.begin("acme/bystander", `{"user": "bo@example.com"}`, "kept.txt", "kept")
	server.plantMarkers(name)
	admin := signIn(t, server)
	admin.visit("/sessions/" + name + "/terminal")
	admin.Type("input[name=reason]", marker)
	admin.ClickText("Open terminal")
	admin.WaitText("#terminal-status", "Connected")
	admin.Press("echo " + marker + "$((6*7))\r")
	admin.WaitText("#terminal", marker+"42")
	// Only then is its recording sure to be stored.
	admin.Press("exit\r")
	admin.WaitText("#terminal-status", "The shell has exited")
	if before := search(); len(before) < 8 {
		t.Fatalf("the search finds the marker in only %d places before the erasure: %s", len(before), before)
	}

	admin.visit("/sessions/" + name)
	admin.ClickText("Erase…")
	admin.Click(`dialog[open] [name="pick"][value="user"]`)
	admin.Screenshots("erase-dialog")
	admin.ClickText("Preview")
	admin.erase(2, "Asked by "+marker+"@example.com")
	receipt := server.call("GET", strings.TrimPrefix(admin.URL(), server.url)+"/receipt", "")
	for _, want := range []string{"2 sessions", "1 recording", "Asked by [erased]", "Backups"} {
		if !strings.Contains(receipt, want) || strings.Contains(receipt, marker) {
			t.Errorf("want %q, and no marker, in:\n%s", want, receipt)
		}
	}
	for _, trace := range search() {
		t.Error(trace)
	}
	server.expectFile("acme/bystander", "kept.txt", "kept")
	if audit := server.call("GET", "/audit?action=erasure.finished", ""); !regexp.MustCompile(`"actor":"admin","reason":"Asked by.*2 sessions, with 1 sandbox`).MatchString(audit) {
		t.Errorf("the audit has %s", audit)
	}
}

// erase applies the erasure on the page, which must not go ahead without its confirmation.
func (p *person) erase(sessions int, reason string) {
	p.t.Helper()
	p.WaitText("#erasure", "no undo")
	p.Screenshots("erase-preview")
	p.Type(`#apply [name="confirm"]`, fmt.Sprint("erase ", sessions))
	p.apply(reason, sessions)
	p.WaitText("#erasure", "Receipt")
	p.Screenshots("erase-done")
}
