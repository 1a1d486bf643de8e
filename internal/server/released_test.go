package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// Today's rules and wording decide these fields, and not what was stored.
var derivedFields = map[string]bool{"next": true, "why": true, "expires": true, "next_cursor": true}

// wantKept allows a reply to have gained fields.
func wantKept(t *testing.T, where string, now, then any) {
	t.Helper()
	switch then := then.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range then {
			if !derivedFields[name] {
				wantKept(t, where+" "+name, fields[name], value)
			}
		}
	case []any:
		items, _ := now.([]any)
		apiEqual(t, where+" length", len(items), len(then))
		for i := range min(len(items), len(then)) {
			wantKept(t, fmt.Sprint(where, " ", i), items[i], then[i])
		}
	default:
		apiEqual(t, where, now, then)
	}
}

// The fixtures are one installation of commit bf702a3, and what that server answered about it.
func TestTheInstallationOfARealReleaseOpensWholeAndGoesOn(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		apiMust(t, err)
		return data
	}
	dir := t.TempDir()
	file, store := filepath.Join(dir, "sandboard.db"), filepath.Join(dir, "archives")
	apiMust(t, os.WriteFile(file, read("../db/testdata/schema-10.db"), 0o600))
	apiMust(t, os.CopyFS(store, os.DirFS("../archive/testdata/format2")))
	archiver, err := archive.New(archive.Options{Dir: store})
	apiMust(t, err)
	database := dbtest.Open(t, db.Options{Database: file, NoSync: true})
	chat, err := database.Session(t.Context(), fleet.SessionKey{Tenant: "acme", ID: "Chat-1"})
	apiMust(t, err)
	ago := time.Since(chat.LastActive) - time.Minute // Nothing has expired.
	a := apiStart(t, servertest.Options{
		DB: database, Archiver: archiver, SecretKey: string(read("../db/testdata/schema-10.key")),
		Profiles: []fleet.Profile{{Name: "tuned", Provider: "local", Env: map[string]string{"MODE": "tuned"}}},
		Now:      func() time.Time { return time.Now().Add(-ago) },
	})

	var replies map[string]any
	apiMust(t, json.Unmarshal(read("testdata/replies-bf702a3.json"), &replies))
	// A program's e2b_id has gained the key to the sandbox's ports.
	sdk := replies["/tenants/acme/sessions/sdk"].(map[string]any)
	keyed, err := a.Auth.KeyedE2BID(fleet.E2BID(sdk["e2b_id"].(string)))
	apiMust(t, err)
	sdk["e2b_id"] = string(keyed)
	for path, then := range replies {
		wantKept(t, path, servertest.Decode[any](a.Admin.Get(apiRoot+path).Want(http.StatusOK)), then)
	}

	const session = "/tenants/acme/sessions/Chat-1"
	failed := a.get(session + "/commands").list("items")[1].has("exit_code=3")
	apiEqual(t, "kept output", a.stdoutOf(session+"/commands/"+failed.text("id")), "key=*****************\n")
	a.Admin.Get("/sessions/acme/Chat-1").Want(http.StatusOK, "Quarterly 报告", "SUP-1")
	// The sandboxes are not among the fixtures, so the session goes on from its checkpoint, with its sealed env.
	a.ok("POST "+session+"/exec", `{"command": "cat report.md; echo $API_KEY $MODE"}`).
		has("outcome=restored", "stdout=# Of acme/Chat-1\ntok-sample-123456 tuned\n")
	a.ok("POST /tenants/globex/sessions/fork/exec", `{"command": "cat report.md"}`).has("stdout=# Of globex/paused\n")
	a.refused(http.StatusGone, "session_ended", "POST /tenants/globex/sessions/ended/resolve", "")
}
