package preview

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/sandboard/sandboard/internal/workspace"
)

var hostileHTML = []string{
	`<script>alert(1)</script><img src=x onerror=alert(1)>`,
	`<p hx-get="/x" hx-trigger="load" data-hx-post="/y" data-copy="z" style="position:fixed" id="lines" class="button">a</p>`,
	`</div></section></main><form action="/x"><input name="a"><button>b</button></form>`,
	`![a](https://example.com/a.png) ![b](//example.com/b.png) <img src="/healthz" srcset="https://example.com/c.png">`,
	`[a](javascript:alert(1)) <a href=" JaVaScRiPt:alert(1)">b</a> [c](data:text/html,x) [d](/api/v1/sessions) [e](../../x)`,
	`<svg><style><img src=https://example.com/a></style><a xlink:href="https://example.com">a</a></svg>`,
	`<iframe srcdoc="<script>alert(1)</script>"></iframe><meta http-equiv="refresh" content="0;url=https://example.com"><link rel="preconnect" href="https://example.com">`,
	`<noscript><meta http-equiv="refresh" content="0"></noscript><table><td><h1 id='a"b'>x`,
}

// checkInert holds SafeHTML to its promise.
func checkInert(t *testing.T, safe SafeHTML) {
	t.Helper()
	never := strings.Fields("script style iframe object embed form input button link meta base svg math div section article main")
	attributes := strings.Fields("href src alt width id class align colspan rowspan start value open tabindex title rel target")
	starts := map[string][]string{"href": {"/page/workspace", "#doc-", "http:", "https:", "mailto:"}, "src": {"/image/workspace/", "data:image/"}, "id": {"doc-"}}
	depth := 0
	for tokens := html.NewTokenizer(strings.NewReader(string(safe))); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		switch {
		case token.Type == html.TextToken:
		case slices.Contains(never, token.Data):
			t.Errorf("%s in %q", token, safe)
		case token.Type == html.EndTagToken:
			depth--
		case !slices.Contains([]string{"br", "hr", "img"}, token.Data):
			depth++
		}
		for _, a := range token.Attr {
			has := func(start string) bool { return strings.HasPrefix(a.Val, start) }
			if !slices.Contains(attributes, a.Key) || starts[a.Key] != nil && !slices.ContainsFunc(starts[a.Key], has) {
				t.Errorf("%s=%q in %q", a.Key, a.Val, safe)
			}
		}
	}
	if depth != 0 {
		t.Errorf("%d elements are left open in %q", depth, safe)
	}
}

func TestMarkdownLeadsToTheWorkspacesOwnFiles(t *testing.T) {
	p := render(t, fileOf("docs/a.md", "---\nname: a\n---\n# Top\n![plot](../out/my%20plot.png) [data](sandbox:/workspace/d.csv) [up](#top)\n"+
		"![far](https://example.com/a.png)\n\n- [x] done\n\n```go\nfunc f()\n```\n"), Options{})
	wantText(t, string(bodyOf[*Document](t, p).HTML), `id="doc-top"`, `href="#doc-top"`, `src="/image/workspace/out/my plot.png"`,
		`href="/page/workspace/d.csv"`, "far (not loaded)", "☑", `<span class="hl-name">name</span>`, `<span class="hl-keyword">func</span>`)
	wantText(t, notesOf(p), "never loaded")
}

func TestMarkdownIsTheSameWithAnyLineEnd(t *testing.T) {
	want := show[*Document](t, "a.md", sample("README.md"), Options{}).HTML
	for _, end := range []string{"\r\n", "\r"} {
		if got := show[*Document](t, "a.md", strings.ReplaceAll(sample("README.md"), "\n", end), Options{}).HTML; got != want {
			t.Errorf("with %q: %s", end, got)
		}
	}
}

func TestMarkdownShowsOnlySoManyImages(t *testing.T) {
	p := render(t, fileOf("a.md", strings.Repeat("![a](a.png)\n", MaxImages+5)), Options{})
	if n := strings.Count(string(bodyOf[*Document](t, p).HTML), "<img"); n != MaxImages {
		t.Errorf("%d images", n)
	}
	wantText(t, notesOf(p), "first 100 images")
}

func notebookOf(text string) string {
	quoted := string(must(json.Marshal(text)))
	return `{"cells": [{"cell_type": "markdown", "source": ` + quoted + `},
		{"cell_type": "code", "source": ` + quoted + `, "outputs": [{"data": {"text/html": ` + quoted + `}}, {"data": {"image/png": ` + quoted + `}}]}]}`
}

func TestANotebookShowsItsOutputs(t *testing.T) {
	book := show[*Notebook](t, "a.ipynb", `{"nbformat": 4, "cells": [
		{"cell_type": "markdown", "source": ["![a](attachment:a.png)"], "attachments": {"a.png": {"image/png": "QQ=="}}},
		{"cell_type": "code", "execution_count": 3, "source": ["import os\n", "x"], "outputs": [
			{"name": "stdout", "text": ["start`+strings.Repeat(".", MaxOutputBytes)+`", "end\n"]},
			{"data": {"image/png": "Qg==\n", "text/plain": "<Figure>"}},
			{"data": {"text/html": "<table><tr><td>1</td></tr></table>", "text/plain": "1"}},
			{"data": {"text/html": "<script>draw()</script>", "application/vnd.plotly.v1+json": {"a": 1}}},
			{"ename": "KeyError", "evalue": "x", "traceback": ["\u001b[31mKeyError\u001b[0m: x"]}]},
		{"cell_type": "code", "execution_count": null, "source": ""}]}`, Options{})
	out := book.Cells[1].Outputs
	wantText(t, string(book.Cells[0].Prose), "data:image/png;base64,QQ==")
	wantText(t, string(SpansHTML(book.Cells[1].Code)), `<span class="hl-keyword">import</span>`)
	wantText(t, out[0].Text, "start", "cut here", "end")
	wantText(t, out[1].Image.MediaType+" "+out[1].Image.Base64, "image/png Qg==")
	wantText(t, string(out[2].HTML), "<td>1</td>")
	wantText(t, out[3].Text, "needs a script")
	if book.Cells[1].Count != 3 || !out[4].Error || out[4].Text != "KeyError: x" {
		t.Errorf("count %d, error %+v", book.Cells[1].Count, out[4])
	}
}

func frameOf(t *testing.T, page string, others map[string]string) string {
	t.Helper()
	var out strings.Builder
	open := func(path workspace.Path) (workspace.File, error) {
		return memFiles{content: others}.Open(t.Context(), path)
	}
	if err := WriteFrame(t.Context(), &out, fileOf("site/a.html", page), "", open); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestAFrameEmbedsTheWorkspacesImagesAndStyles(t *testing.T) {
	got := frameOf(t, `<link rel="stylesheet" href="a.css"><img src="../b.png"><img src="key.txt"><a href="https://example.com">x</a>`,
		map[string]string{"site/a.css": "p > b {color: red} </style>", "b.png": sample("charts/revenue.png"), "site/key.txt": "secret"})
	wantText(t, got, `<style>p > b {color: red} \3c /style></style>`, `<img src="data:image/png;base64,iVBOR`, `<img src="data:;base64,">`, "<a>x</a>")
}

func TestAFrameSaysWhereItWasCut(t *testing.T) {
	many := strings.Repeat("a ", 2*maxTokenGaps)
	got := frameOf(t, "<script>"+many+"</script><p>first</p><p "+many+">last", nil)
	if wantText(t, got, "<p>first</p>", "The rest of this page is not shown"); strings.Contains(got, "last") {
		t.Errorf("got %.200q", got)
	}
}
