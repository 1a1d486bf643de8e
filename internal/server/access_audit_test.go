package server_test

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/demo/samples"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

// auditedLooks are the ways to the contents of notes.txt, and what each is recorded as.
var auditedLooks = map[string]auth.Action{
	ownSession + "/files" + guardedFile:                   auth.FileViewed,
	ownSession + "/files/download" + guardedFile:          auth.FileDownloaded,
	ownSession + "/files/zip?path=/workspace":             auth.FileDownloaded,
	ownSessionAPI + "/file" + guardedFile:                 auth.FileDownloaded,
	ownSession + "/files/raw?path=/workspace/chart.svg":   auth.FileViewed,
	ownSession + "/files/frame?path=/workspace/page.html": auth.FileViewed,
}

func auditedFiles(t *testing.T, opts servertest.Options) *servertest.App {
	app, key := notesOnly(t, opts), fleet.SessionKey{Tenant: "acme", ID: "chat-1"}
	app.Write(key, "chart.svg", `<svg xmlns="http://www.w3.org/2000/svg"><text>`+guardedContent+`</text></svg>`)
	app.Write(key, "page.html", "<!doctype html><p>"+guardedContent)
	return app
}

func TestAuditRecordsEveryLook(t *testing.T) {
	app := auditedFiles(t, servertest.Options{})
	sam, looks := app.Person("sam", auth.Support, "acme"), auth.Filter{Action: auth.AnyLook}
	sam.Get(ownSession+"/files").Want(http.StatusOK, "notes.txt")
	app.As(auth.App).Get(ownSessionAPI+"/file"+guardedFile).Want(http.StatusOK, guardedContent)
	if entries := app.Audit(looks); len(entries) > 0 {
		t.Errorf("a listing, or the product's own read, is audited: %+v", entries)
	}
	count := 0
	for path, action := range auditedLooks {
		sam.Get(path + "&reason=put-in-a-link").Want(http.StatusOK)
		entries := app.Audit(looks)
		if count++; len(entries) != count {
			t.Fatalf("%s: %d entries, want %d", path, len(entries), count)
		}
		if e := entries[0]; e.Type != action || e.Actor != (fleet.Actor{Name: "sam", From: "127.0.0.1"}) ||
			e.Session.String() != "acme/chat-1" || !strings.HasSuffix(path, "="+string(e.Path)) || e.Reason != "" {
			t.Errorf("%s: audited as %+v", path, e)
		}
	}
	sam.Dial(ownSession + "/files/follow" + guardedFile)
	app.As(auth.Support).Get(ownSessionAPI + "/file" + guardedFile + "&reason=T-9").Want(http.StatusOK)
	if entries := app.Audit(looks); entries[0].Reason != "T-9" || entries[1].Type != auth.FileFollowed {
		t.Errorf("audited %+v", entries[:2])
	}
	app.Admin.Get(ownSession).Want(http.StatusOK, "Who has looked", "sam", "7 looks", "T-9")

	app.Admin.Form(ownSession+"/end", "reason", "T-10").Want(http.StatusSeeOther)
	if ended := app.Audit(auth.Filter{Action: fleet.EventSessionEnded}); len(ended) != 1 || ended[0].Reason != "T-10" || ended[0].Actor.From != "127.0.0.1" {
		t.Errorf("the change is audited as %+v", ended)
	}
	sam.Get(ownSession+"/files"+guardedFile).Want(http.StatusOK, guardedContent)
	if e := app.Audit(looks)[0]; !strings.HasPrefix(e.Detail, "from archive ") {
		t.Errorf("a look at an archive is audited as %+v", e)
	}
}

// unwritableAudit stands for a database that cannot take another entry.
type unwritableAudit struct{ auth.Store }

func (unwritableAudit) Record(context.Context, auth.Entry) error { return errors.New("disk full") }

// wantNoContents tries every way to a file's contents.
func wantNoContents(t *testing.T, c *servertest.Client, status int) {
	t.Helper()
	for path := range auditedLooks {
		reply := c.Get(path).Without(guardedContent, "PK\x03\x04")
		if reply.Status != status && !strings.Contains(reply.Body, `name="reason"`) {
			t.Errorf("%s: status %d, want %d", path, reply.Status, status)
		}
	}
	if _, got := c.Dial(ownSession + "/files/follow" + guardedFile); got != status {
		t.Errorf("follow: status %d, want %d", got, status)
	}
}

func TestAuditFailureWithholdsTheBytes(t *testing.T) {
	d := dbtest.SQLite(t)
	app := auditedFiles(t, servertest.Options{DB: d, Auth: auth.Options{Store: unwritableAudit{d}}})
	wantNoContents(t, app.Person("sam", auth.Support), http.StatusInternalServerError)
	app.Admin.Get("/audit/export").Want(http.StatusInternalServerError).Without("notes.txt")
}

func TestReasonGate(t *testing.T) {
	app := auditedFiles(t, servertest.Options{Auth: auth.Options{RequireReason: true}})
	sam, file := app.Person("sam", auth.Support, "acme"), ownSession+"/files"+guardedFile
	wantNoContents(t, sam, http.StatusForbidden)
	sam.Get(ownSessionAPI+"/file"+guardedFile+"&reason=sneaked").Want(http.StatusForbidden, "reason_required")
	sam.Form(ownSession+"/reason", "reason", " ").Want(http.StatusBadRequest)
	wantSentTo(t, sam.Form(ownSession+"/reason", "reason", "T-42", "next", file), file)
	sam.Get(file).Want(http.StatusOK, guardedContent)
	if looks := app.Audit(auth.Filter{Action: auth.AnyLook}); len(looks) != 1 || looks[0].Reason != "T-42" {
		t.Errorf("audited %+v", looks)
	}
}

func TestAuditExport(t *testing.T) {
	app, check := servertest.Start(t, servertest.Options{}), accessCheck(t)
	record := func(tenant fleet.Tenant, reason string) {
		check(app.Auth.Record(t.Context(), auth.Principal{Name: "@sam", From: "192.0.2.1"},
			auth.Entry{Type: auth.FileViewed, Session: fleet.SessionKey{Tenant: tenant, ID: "s"}, Path: "/workspace/报告\xff.txt", Reason: reason}))
	}
	const plain = 1200 // More than one batch.
	for range plain {
		record("acme", "T-1")
	}
	cells := [][2]string{
		{"=1+1", "'=1+1"}, {"+1", "'+1"}, {"-1", "'-1"}, {" @SUM(1)", "' @SUM(1)"}, {"a;=1", "a;'=1"}, {"a\n=1", "a\n'=1"},
		{"＝1", "'＝1"}, {`say "a-b", then`, `say "a-b", then`},
	}
	for _, cell := range slices.Backward(cells) {
		record("acme", cell[0])
	}
	record(hiddenMark, "hidden")
	admin := app.As(auth.Admin, "acme")

	sheet := admin.Get("/audit/export?action=looks").Want(http.StatusOK).Without(hiddenMark)
	text, hasMark := strings.CutPrefix(sheet.Body, "\uFEFF")
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	check(err)
	if !hasMark || len(rows) != 1+len(cells)+plain || !strings.HasSuffix(sheet.Header.Get("Content-Disposition"), `.csv"`) {
		t.Fatalf("%d rows, with the headers %v", len(rows), sheet.Header)
	}
	lines := slices.Collect(strings.Lines(admin.Get("/api/v1/audit/export?actor=@sam").Want(http.StatusOK).Without(hiddenMark).Body))
	if len(lines) != len(cells)+plain {
		t.Fatalf("%d lines", len(lines))
	}
	for i, cell := range cells {
		want := []string{"'@sam", "file.viewed", "acme", "s", "/workspace/报告\uFFFD.txt", cell[1], "192.0.2.1"}
		if got := rows[1+i][1:8]; !slices.Equal(got, want) {
			t.Errorf("CSV has %q, want %q", got, want)
		}
		var entry struct {
			Reason      string
			EncodedPath string `json:"encoded_path"`
		}
		if check(json.Unmarshal([]byte(lines[i]), &entry)); entry.Reason != cell[0] || !strings.HasSuffix(entry.EncodedPath, "%FF.txt") {
			t.Errorf("JSON Lines has %s, want the reason %q", lines[i], cell[0])
		}
	}
	if exports := app.Audit(auth.Filter{Action: auth.AuditExported}); len(exports) != 2 || exports[1].Detail != "action=looks" {
		t.Errorf("the exports are audited as %+v", exports)
	}
	admin.Get("/audit/export?actor=nobody").Want(http.StatusOK, "time,actor,action")
}

func TestAuditPageFilters(t *testing.T) {
	noon := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	app := notesOnly(t, servertest.Options{Now: func() time.Time { return noon }})
	for _, found := range []string{
		"actor=+tester+", "tenant=acme&session=chat-1", "action=File.Written", "since=2030-01-31&until=2030-01-31", "since=2030-01-31T13:00:00%2B01:00",
	} {
		app.Admin.Get("/audit?"+found).Want(http.StatusOK, "/workspace/notes.txt")
	}
	for _, none := range []string{"actor=other", "tenant=other", "session=other", "action=looks", "since=2030-02-01", "until=2030-01-31T12:00:00Z"} {
		app.Admin.Get("/audit?"+none).Want(http.StatusOK, "No entry matches")
	}
	for bad, says := range map[string]string{
		"since=31/01/2030": "Since must be like", "action=viewed": "not one that the audit records",
		"since=2030-02-01&until=2030-01-01": "before until", "cursor=x": "Cursor",
	} {
		app.Admin.Get("/audit?"+bad).Want(http.StatusBadRequest, says)
	}
	app.Admin.Get("/audit/export?format=xml").Want(http.StatusBadRequest, "csv or jsonl")
}

func TestAuditAndEventsHaveTheirOwnRetention(t *testing.T) {
	var clock testClock
	policy := fleet.DefaultPolicy()
	policy.KeepEvents, policy.KeepAudit = 24*time.Hour, 72*time.Hour
	app := notesOnly(t, servertest.Options{Now: clock.now, Policy: &policy})
	for _, want := range []struct{ events, audit bool }{{true, true}, {false, true}, {false, false}} {
		accessCheck(t)(app.Core.Policy.Enforce(t.Context()))
		has := func(log string) bool {
			return strings.Contains(app.Admin.Get("/api/v1/"+log).Want(http.StatusOK).Body, "file.written")
		}
		if events, audit := has("events"), has("audit"); events != want.events || audit != want.audit {
			t.Errorf("after %v: in events %v, in the audit %v", time.Duration(clock.ahead.Load()), events, audit)
		}
		clock.skip(48 * time.Hour)
	}
}

func TestAPageAndWhatItLoadsAreOneLook(t *testing.T) {
	var clock testClock
	app, key := auditedFiles(t, servertest.Options{Now: clock.now}), fleet.SessionKey{Tenant: "acme", ID: "chat-1"}
	sam, source := app.Person("sam", auth.Support), regexp.MustCompile(`<(?:img|iframe) [^>]*src="(/sessions/[^"]+)"`)
	audited := func(want int, what string, do func()) {
		t.Helper()
		before := len(app.Audit(auth.Filter{Action: auth.AnyLook}))
		do()
		if got := len(app.Audit(auth.Filter{Action: auth.AnyLook})) - before; got != want {
			t.Errorf("%s made %d entries, want %d", what, got, want)
		}
	}
	var part string
	open := func(path string, parts int) func() {
		return func() {
			found := source.FindAllStringSubmatch(sam.Get(ownSession+path).Want(http.StatusOK).Body, -1)
			for _, match := range found {
				part = html.UnescapeString(match[1])
				sam.Get(part).Want(http.StatusOK)
			}
			if len(found) != parts {
				t.Errorf("%s loads %q", path, found)
			}
		}
	}
	app.Write(key, "a.png", string(samples.Data("charts/revenue.png")))
	saved := filesMust(app.Core.Checkpoints.Take(t.Context(), key, "", fleet.Cause{Actor: servertest.Tester}))
	app.Write(key, "a.png", string(samples.Data("charts/revenue.png"))+"\x00")
	audited(1, "an image's diff", open("/diff?path=/workspace/a.png&from="+string(saved.ID), 2))
	audited(1, "a web page", open("/files?path=/workspace/page.html", 1))
	audited(1, "an image", open("/files?path=/workspace/chart.svg", 1))
	audited(1, "the image again", open("/files?path=/workspace/chart.svg", 1))

	// Claiming to be a part hides nothing that is not on record.
	audited(1, "someone else", func() { app.Person("lee", auth.Support).Get(part) })
	audited(1, "another version", func() { sam.Get(part + "&archive=" + string(saved.ID)) })
	audited(1, "another file", func() { sam.Get(ownSession + "/files/raw" + guardedFile + "&part=1") })
	audited(2, "two downloads", func() {
		for range 2 {
			sam.Get(strings.Replace(part, "/raw", "/download", 1))
		}
	})
	clock.skip(auth.PartOfLookFor)
	audited(1, "a late part", func() { sam.Get(part) })
}

func TestAuditIsFilteredByASessionAsItsColumnShowsIt(t *testing.T) {
	app := notesOnly(t, servertest.Options{})
	app.Session("globex", "chat-1", "", "")
	for _, route := range []string{"/audit", "/audit/export", "/api/v1/audit"} {
		app.Admin.Get(route+"?session=acme/chat-1").Want(http.StatusOK, "session.created").Without(`globex/chat-1`, `globex,`, `"tenant":"globex"`)
		app.Admin.Get(route+"?session=acme/chat-1&tenant=globex").Want(http.StatusBadRequest, "is not one of tenant")
	}
	app.Admin.Get("/audit?session=acme/chat-1&since=2026-02-02&until=2026-01-01").Want(http.StatusBadRequest, "Since must be before", `value="acme/chat-1"`)
	app.As(auth.Admin, "acme").Get("/api/v1/audit?session=globex/chat-1").Want(http.StatusOK, `"items":[]`)
}
