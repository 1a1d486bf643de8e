package server_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
)

func filesBrowser(t *testing.T, app filesApp) *browsertest.Browser {
	t.Helper()
	b := browsertest.New(t)
	b.Open(app.AdminLink())
	b.WaitFor("nav")
	return b
}

func TestFilesOfEveryKindShowAndAreAccessible(t *testing.T) {
	app := filesStart(t, servertest.Options{})
	app.putSamples()
	app.put("notebooks/unfinished.ipynb", `{"cells": [`)
	app.put("logs/empty.log", "")
	b := filesBrowser(t, app)
	const pictured, playable = `[...document.querySelectorAll("#preview img")].some(e => e.naturalWidth)`, `document.querySelector("audio, video").duration > 0`
	says := func(text string) string {
		return fmt.Sprintf(`document.querySelector("main").innerText.includes(%q)`, text)
	}
	look := func(name, address, shown string) {
		b.Open(app.URL + address)
		b.Wait(shown)
		b.Screenshots("files-" + filepath.Base(name))
		b.CheckAccessible()
	}
	for name, shown := range map[string]string{
		"README.md": pictured, "charts/revenue.png": pictured, "charts/revenue.svg": pictured, "notebooks/explore.ipynb": pictured,
		"media/job-done.mp3": playable, "media/revenue-by-month.webm": playable,
		"reports/q3-summary.html": says("Scripts, links"), "reports/q3-summary.pdf": `document.querySelector("iframe")`,
		"reports/q3-sales.xlsx": says("$136,044"), "data/returns-munich.csv": says("not UTF-8"), "exports/deliverables.zip": says("charts/revenue.png"),
		"src/analyze.py": says("import"), "logs/job.log": says("160 lines"), "logs/steps.jsonl": says("5 lines"), "data/totals.bin": says("TOTALS"),
		"notebooks/unfinished.ipynb": says("half written"), "logs/empty.log": says("is empty"), "data/missing.csv": says("No such file"),
	} {
		look(name, filesURL("", name), shown)
	}
	look("folder", filesRoute, says("notebooks"))
	look("found", filesRoute+"?q=q3", says("3 found"))
	filesMust(app.Core.Sessions.End(t.Context(), app.key, false, fleet.Cause{Actor: servertest.Tester}))
	look("archive", filesURL("", "reports/summary.json"), says("Archive from"))
}

func TestFilesRunNothingAndFetchNothing(t *testing.T) {
	var reached atomic.Int32
	elsewhere := httptest.NewUnstartedServer(http.NotFoundHandler())
	elsewhere.Config.ConnState = func(net.Conn, http.ConnState) { reached.Add(1) }
	elsewhere.Start()
	defer elsewhere.Close()

	app := filesStart(t, servertest.Options{})
	app.put("bait.txt", "Opening this leaves an entry in the audit.")
	fill := strings.NewReplacer("FAR", elsewhere.URL, "NEAR", strings.ReplaceAll(app.URL+filesURL("/raw", "bait.txt"), "&", "&amp;"),
		"RUN", "console.error('it ran')").Replace
	page := fill(`<p>shown</p><script>RUN</script><script src="FAR/s.js"></script><img src="x" onerror="RUN"><img src="FAR/i.png"><img src="NEAR">
<div hx-get="NEAR" hx-trigger="load" data-hx-get="NEAR" data-hx-trigger="load" style="background:url(FAR/b.png)">a</div>
<link rel="stylesheet" href="FAR/s.css"><link rel="preconnect" href="FAR"><link rel="prefetch" href="FAR/p"><style>@import "FAR/i.css";</style>
<meta http-equiv="refresh" content="0;url=FAR/r"><iframe src="FAR/f"></iframe><object data="FAR/o"></object><video poster="FAR/v" src="FAR/v"></video>
<svg onload="RUN"><image href="FAR/g.png"/></svg><table background="FAR/t.png"><tr><td>b</td></tr></table>`)
	svg := fill(`<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="RUN"><script>RUN</script><image href="FAR/i.png"/><image href="NEAR"/></svg>`)
	markdown := page + fill("\n\n![a](FAR/m.png) ![b](a.svg) ![c](bait.txt)")
	quoted := func(text string) []byte { return filesMust(json.Marshal(text)) }
	hostile := map[string]string{
		"a.html": page, "a.svg": svg, "a.md": markdown, "a.csv": page, "a.txt": page,
		"a.ipynb": fmt.Sprintf(`{"cells": [{"cell_type": "markdown", "source": %s}, {"outputs": [{"data": {"text/html": %s}},
			{"data": {"image/svg+xml": %s}}, {"data": {"application/javascript": "console.error('it ran')"}}]}]}`, quoted(markdown), quoted(page), quoted(svg)),
	}
	for name, content := range hostile {
		app.put(name, content)
	}

	b := filesBrowser(t, app)
	for name := range hostile {
		b.Open(app.URL + filesURL("", name))
		b.WaitFor("#preview :is(iframe, img, .prose, table, #lines)")
		if n := browsertest.Eval[int](b, `document.querySelectorAll("#preview :is(script, style, [style], [onerror], [hx-get], [data-hx-get])").length`); n > 0 {
			t.Errorf("%s: %d live elements in the preview", name, n)
		}
		b.Open(app.URL + filesURL("/raw", name))
		b.WaitText("pre", "it ran")
	}
	// Only in a frame is it the browser that refuses, and says so.
	b.ExpectError("Content Security Policy")
	b.ExpectError("sandboxed")
	for name := range hostile {
		b.Open(app.URL + filesURL("/frame", name))
		b.Wait(`origin === "null"`)
	}

	for _, entry := range app.Audit(filesLooks) {
		if entry.Path.Name() == "bait.txt" {
			t.Error("a file made the browser fetch from the dashboard")
		}
	}
	if reached.Load() > 0 {
		t.Error("a file made the browser connect to another server")
	}
	// The trap works.
	if b.Open(elsewhere.URL); reached.Load() == 0 {
		t.Error("a visit was not noticed")
	}
}

// This runs behind a proxy that mounts the dashboard under a prefix.
func TestFilesByKeyboardAndFollowingALog(t *testing.T) {
	proxy := httptest.NewUnstartedServer(nil)
	defer proxy.Close()
	public := "http://" + proxy.Listener.Addr().String() + "/sandboxes"
	app := filesStart(t, servertest.Options{PublicURL: public})
	proxy.Config.Handler = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(filesMust(url.Parse(app.URL))) }}
	proxy.Start()
	app.putSamples()
	b := filesBrowser(t, app)

	b.Open(public + filesURL("", "data"))
	b.Type(".files-filter input", "*.csv")
	b.WaitText("#listing", "2 of 4 entries")
	b.Press(kb.ArrowDown + kb.ArrowDown + kb.Enter)
	b.WaitText("#file-name", "returns-munich.csv")
	b.Press(kb.ArrowLeft)
	b.WaitText("#file-name", "orders.csv")
	b.Back()
	b.WaitText("#file-name", "returns-munich.csv")
	b.Press("/job.log" + kb.Enter)
	b.WaitText("#listing", "1 found")
	b.Click("[data-row]")
	b.Click("#L7 a")
	b.Wait(`document.querySelector(":target")?.id === "L7"`)

	path := filepath.Join(app.dir, "logs/job.log")
	write := func(flag int, text string) {
		log := filesMust(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o644))
		defer log.Close()
		filesMust(log.WriteString(text))
	}
	b.ClickText("Follow")
	b.WaitText("#file-position", "Following")
	write(os.O_APPEND, "<b>half")
	b.WaitText("#L161", "<b>half")
	write(os.O_APPEND, " done\n")
	b.WaitText("#L161", "<b>half done")

	browsertest.Eval[int](b, `document.querySelector("#contents").scrollTop = 0`)
	b.WaitText("#file-position", "Not following")
	write(os.O_APPEND, "meanwhile\n")
	b.Click("#follow")
	b.WaitText("#L162", "meanwhile")

	write(os.O_TRUNC, "afresh\n")
	b.WaitText("#lines .break", "truncated")
	b.WaitText("#L1", "afresh")
	filesMust(0, os.Rename(path, path+".1"))
	write(0, "a longer, rotated log\n")
	b.WaitText("#L1", "rotated log")

	app.Restart()
	write(os.O_APPEND, "after a restart\n")
	b.WaitText("#L2", "after a restart")
}
