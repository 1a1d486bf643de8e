package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"html"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandboard/sandboard/internal/demo/samples"
)

// oddNames are typed as the first of each pair, and are on disk as the second.
var oddNames = [][2]string{{"two spaces", "two  spaces.txt"}, {"new line", "new\nline.txt"}, {"résumé", "re\u0301sume\u0301.txt"}, {"90%", "-90% #1?.txt"}}

// fillWorkspace gives a session the files that [filePages] expects.
func (a api) fillWorkspace(name string) {
	a.t.Helper()
	files := fstest.MapFS{}
	for _, file := range samples.Files() {
		files[file.Path] = &fstest.MapFile{Mode: 0o644, Data: file.Data}
	}
	for _, odd := range oddNames {
		files["odd/"+odd[1]] = &fstest.MapFile{Mode: 0o644, Data: []byte("found as " + odd[0])}
	}
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	must(a.t, cmp.Or(w.AddFS(files), w.Close()))
	a.call("PUT", sessionPath(name)+"/files?path=/workspace", packed.String())
	a.shell(name, `seq 1 60000 | sed 's/.*/step-&-done/' > long.log; ln -s logs/job.log inside; ln -s /etc/passwd outside`)
}

// filePages reads a session's file pages as a support person.
type filePages struct {
	visitor
	server  api
	session string
}

func (p filePages) url(route, name string, pairs ...string) string {
	query := url.Values{"path": {strings.TrimSuffix("/workspace/"+name, "/")}}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return p.server.url + "/sessions/" + p.session + "/files" + route + "?" + query.Encode()
}

var firstRow = regexp.MustCompile(`<a class="files-name[^"]*" href="([^"]+)"`)

// expectAll opens every kind of file page. Each must say whether it is of a checkpoint.
func (p filePages) expectAll(saved bool) {
	t := p.t
	t.Helper()
	page := func(address string, status int, text string) string {
		t.Helper()
		body, _ := p.get(address, status, text)
		if strings.Contains(body, "archive-banner") != saved {
			t.Errorf("%s: the banner of a checkpoint is wanted: %t", address, saved)
		}
		return body
	}
	for name, text := range map[string]string{
		"": "notebooks", "README.md": "/files/raw", "reports/q3-sales.xlsx": "$136,044", "data/returns-munich.csv": "not UTF-8",
		"exports/deliverables.zip": "charts/revenue.png", "exports/source.tar.gz": "src/analyze.py", "notebooks/explore.ipynb": "data:image/png",
		"data/totals.bin": "TOTALS", "inside": "160 lines",
	} {
		page(p.url("", name), http.StatusOK, text)
	}
	page(p.url("", "long.log", "line", "45000"), http.StatusOK, `data-line="L45000"`)
	page(p.url("", "long.log", "at", "end"), http.StatusOK, "60000")
	page(p.url("", "logs/gone.log"), http.StatusNotFound, "job.log")
	page(p.url("", "", "recent", "1"), http.StatusOK, "long.log")
	p.get(p.url("/download", "outside"), http.StatusBadRequest, "")
	p.get(p.url("/frame", "reports/q3-summary.html"), http.StatusOK, "<table")
	for _, odd := range oddNames {
		found := firstRow.FindStringSubmatch(page(p.url("", "", "q", odd[0]), http.StatusOK, "1 found"))
		download := strings.Replace(html.UnescapeString(found[1]), "/files?", "/files/download?", 1)
		p.get(p.server.url+download, http.StatusOK, "found as "+odd[0])
	}
	if image, _ := p.get(p.url("/raw", "charts/revenue.png"), http.StatusOK, ""); image != string(samples.Data("charts/revenue.png")) {
		t.Errorf("the image of %s differs", p.session)
	}
	zipped, _ := p.get(p.url("/zip", "reports"), http.StatusOK, "")
	folder, err := zip.NewReader(strings.NewReader(zipped), int64(len(zipped)))
	must(t, err)
	if got, err := fs.ReadFile(folder, "reports/q3-sales.xlsx"); !bytes.Equal(got, samples.Data("reports/q3-sales.xlsx")) {
		t.Errorf("the workbook in the zip of %s differs: %v", p.session, err)
	}
}

// expectFollowing sees a line that is added to a live log.
func (p filePages) expectFollowing() {
	p.t.Helper()
	socket := p.dial(p.url("/follow", "long.log"))
	awaitMessage(p.t, socket, "60000")
	p.server.shell(p.session, "echo appended >> long.log")
	awaitMessage(p.t, socket, "appended")
	must(p.t, socket.Close())
}

func (v visitor) dial(address string) *websocket.Conn {
	v.t.Helper()
	socket, response, err := (&websocket.Dialer{Jar: v.client.Jar}).DialContext(v.t.Context(), "ws"+strings.TrimPrefix(address, "http"), v.header)
	must(v.t, err)
	must(v.t, cmp.Or(response.Body.Close(), socket.SetReadDeadline(time.Now().Add(patience))))
	v.t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func awaitMessage(t *testing.T, socket *websocket.Conn, text string) {
	t.Helper()
	for {
		_, message, err := socket.ReadMessage()
		if must(t, err); strings.Contains(string(message), text) {
			return
		}
	}
}

// invited signs a new visitor in.
func (a api) invited(t *testing.T, name, role string) visitor {
	t.Helper()
	link, err := url.Parse(ask[struct{ Link string }](a, "POST", "/invitations", fmt.Sprintf(`{"name": %q, "role": %q}`, name, role)).Link)
	must(t, err)
	v := newVisitor(t)
	v.post(a.url+link.Path, link.Query())
	return v
}
