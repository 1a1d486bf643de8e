package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func numberedLines(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "this is line %d.\n", i+1)
	}
	return text.String()
}

// inView is an expression: whether nothing hides or clips an element.
func inView(selector string) string {
	return fmt.Sprintf(`(e => e && (box => e.contains(document.elementFromPoint(box.x + 5, box.y + box.height / 2)))(e.getBoundingClientRect()))(document.querySelector(%q))`, selector)
}

// wantLineInView also wants the line above, as its context.
func wantLineInView(b *browsertest.Browser, n int) {
	b.WaitText(":target", fmt.Sprintf("this is line %d.", n))
	b.Wait(inView(":target") + " && " + inView(fmt.Sprint("#L", n-1)))
}

func wantDownloaded(t *testing.T, dir, pattern string) {
	t.Helper()
	testenv.Eventually(t, time.Minute, "the download "+pattern, func() bool { return len(filesMust(filepath.Glob(filepath.Join(dir, pattern)))) > 0 })
	if all := filesMust(os.ReadDir(dir)); len(all) != 1 {
		t.Errorf("downloaded %v", all)
	}
}

func TestALineIsFoundByItsNumberOrItsOffset(t *testing.T) {
	app := filesStart(t, servertest.Options{})
	app.put("job.log", numberedLines(500_000))
	app.put("short.csv", numberedLines(160))
	app.put("wide.log", strings.Repeat(strings.Repeat("w", 50_000)+"\n", 9)+numberedLines(3))
	app.put("utf16.log", "\xff\xfe"+strings.Join(strings.Split(numberedLines(3000), ""), "\x00")+"\x00")
	far := len(numberedLines(449_999))
	marked := regexp.MustCompile(`data-line="(\w+)"`)
	for _, test := range []struct{ name, line, id, text, page string }{
		{"job.log", "1", "L1", "line 1.", "Lines 1–1,000"},
		{"job.log", "1500", "L1500", "line 1500.", "Lines 1,400–2,399"},
		{"job.log", fmt.Sprint("@", len(numberedLines(1499))), "L1500", "line 1500.", "Lines 1,400–2,399"},
		{"job.log", fmt.Sprint("@", far), fmt.Sprint("B", far), "line 450000.", "line 449900."},
		{"short.csv", "150", "L150", "line 150.", "160 lines"},
		{"wide.log", "11", "L11", "line 2.", "Lines 10–12"},
		{"utf16.log", "2999", "L2999", "line 2999.", "Lines 2,899–3,000"},
	} {
		page := app.Admin.Get(filesURL("", test.name, "line", test.line)).Want(http.StatusOK, test.page).Body
		_, line, _ := strings.Cut(page, `<div id="`+test.id+`"`)
		line, _, _ = strings.Cut(regexp.MustCompile(`</?span[^>]*>`).ReplaceAllString(line, ""), "</div>")
		if id := marked.FindStringSubmatch(page); id == nil || id[1] != test.id || !strings.Contains(line, test.text) {
			t.Errorf("line %s of %s is %v: %.300s", test.line, test.name, id, line)
		}
	}
	app.Admin.Get(filesURL("", "short.csv", "line", "161")).Want(http.StatusOK, "The file ends before line 161", "line 160.").Without("data-line")
	app.Admin.Get(filesURL("", "job.log", "line", "450000")).Want(http.StatusOK, "lies past the first 8.0 MiB").Without("data-line")
	for _, bad := range []string{"0", "-1", "L7", "@"} {
		app.Admin.Get(filesURL("", "job.log", "line", bad)).Want(http.StatusBadRequest, "Line must be")
	}
}

func TestLinksToLinesFollowingAndDownloadsInTheBrowser(t *testing.T) {
	app := filesStart(t, servertest.Options{Auth: auth.Options{RequireReason: true}})
	app.put("job.log", numberedLines(3000))
	for i := range 250 {
		app.put(fmt.Sprintf("%d.txt", i), "")
	}
	b, log, cause := filesBrowser(t, app), app.URL+filesURL("", "job.log"), fleet.Cause{Actor: servertest.Tester}

	t.Log("Zip asks for a reason, and then downloads")
	downloads := b.Downloads()
	b.Open(app.URL + filesRoute)
	b.ClickText("Zip…")
	b.Type("dialog[open] [name=reason]", "T-1"+kb.Enter)
	wantDownloaded(t, downloads, "workspace.zip")
	b.WaitText("#reason-in-force", "T-1")
	if refusals := app.Audit(auth.Filter{Action: auth.Refused}); len(refusals) > 0 {
		t.Errorf("that is audited as %+v", refusals)
	}

	t.Log("a link to a line shows it, on whichever page it is")
	browsertest.Eval[string](b, fmt.Sprintf("location.href = %q", log+"#L1500"))
	wantLineInView(b, 1500)
	browsertest.Eval[string](b, `location.hash = "L2900"`)
	wantLineInView(b, 2900)
	b.Open(log + "&line=2000")
	wantLineInView(b, 2000)

	t.Log("Tab goes as the page is laid out, and takes a listing in one step")
	for _, width := range []int64{browsertest.Narrow, browsertest.Wide} {
		b.Resize(width)
		b.Open(log)
		browsertest.Eval[bool](b, `document.querySelector("main [name=q]").focus(), true`)
		tabs := 0
		for ; tabs < 20 && !browsertest.Eval[bool](b, `document.activeElement.title === "Download"`); tabs++ {
			b.Press(kb.Tab)
			if width == browsertest.Narrow && b.Count(".folder :focus") > 0 {
				t.Fatal("the folder, which is below the file, came first")
			}
		}
		if tabs == 20 {
			t.Errorf("at %d px, Download is over 20 stops from the search box", width)
		}
	}

	t.Log("in a small window the newest line stays in view, and links to itself in context")
	b.ResizeTo(625, 625)
	b.ClickText("Follow")
	b.WaitText("#file-position", "Following")
	app.put("job.log", numberedLines(3100))
	b.Wait(inView("#L3100"))
	b.Click("#L3095 a")
	wantLineInView(b, 3095)
	b.Resize(browsertest.Wide)

	t.Log("following says what becomes of the sandbox")
	b.ClickText("Follow")
	b.WaitText("#file-position", "Following")
	plan := app.Admin.Form("/plans", "action", "reclaim").Want(http.StatusSeeOther).Header.Get("Location")
	app.Admin.Form(plan, "reason", "T-2", "archive", "true").Want(http.StatusSeeOther)
	b.WaitText("#file-position", "The sandbox was reclaimed")
	b.WaitText("#session-state", "Released")
	b.WaitText("#file-position a", "Open the saved files")
	app.Write(app.key, "job.log", "a new start\n")
	b.WaitText("#lines", "a new start")
	b.WaitText("#session-state", "Running")

	t.Log("and of the sign-in, even if that ends while the server is away")
	app.Stop()
	b.WaitText("#file-position", "Reconnecting")
	filesMust(0, app.Auth.RemovePerson(t.Context(), auth.AdminName, servertest.Tester))
	app.Restart()
	b.WaitText("#file-position", "Your sign-in has ended")

	t.Log("a link to a download asks for a reason too")
	b.Open(app.AdminLink())
	downloads = b.Downloads()
	b.Open(app.URL + filesURL("/download", "job.log"))
	b.Type("#give-reason [name=reason]", "T-3"+kb.Enter)
	wantDownloaded(t, downloads, "job.log")
	b.ClickText("Follow")
	b.WaitText("#file-position", "Following")
	filesMust(app.Core.Sessions.End(t.Context(), app.key, false, cause))
	b.WaitText("#file-position", "The session has ended")
	b.WaitFor(`#follow[aria-pressed="false"]`)
	b.Screenshots("follow-ended")
}
