package preview

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

// seen gives the text that a browser shows, and apart from that what it shows on hovering.
func seen(safe SafeHTML) (text, hovered string) {
	page := must(html.Parse(strings.NewReader(string(safe))))
	for node := range page.Descendants() {
		if node.Type == html.TextNode {
			text += node.Data
		}
		for _, a := range node.Attr {
			if a.Key == "title" || a.Key == "alt" {
				hovered += " " + a.Val
			}
		}
	}
	return text, hovered
}

func TestMarkdownReadsAsItsWriterMeant(t *testing.T) {
	for _, source := range []string{
		"I moved the <script> tag.", "<script> starts this line.", "Use <style>, <title> or <textarea>.", "A List<String> and a <table> tag",
		"if a<b and c>d", "Hello <!-- there --> you", "<?php echo 1 ?>", "5~10 and 20~30", "~5 or ~6", "2*3*4 and price*qty*rate", "2**10 and 3**4",
		"__init__.py and __main__()", `$a_1 * b_2 * c_3$ and $\{x\}$`, "[Note]: important", "It costs $5 or $6", "a[i](/etc/x)",
	} {
		if got, _ := seen(show[*Document](t, "a.md", source+"\n\n*More.*", Options{}).HTML); strings.Join(strings.Fields(got), " ") != source+" More." {
			t.Errorf("%q reads %q", source, got)
		}
	}
	for source, parts := range map[string][]string{
		"**结论：**销量，的**“好”**啊":                                {"<strong>结论：</strong>销量", "的<strong>“好”</strong>啊"},
		"**「はい」**と **중요(A)**는":                               {"<strong>「はい」</strong>と", "<strong>중요(A)</strong>는"},
		"~~gone~~ *a* **b**c <b>d</b><br>":                   {"<del>gone</del> <em>a</em> <strong>b</strong>c <b>d</b><br>"},
		"A claim.[^src]\n\n[^src]: The source.":              {`<sup id="doc-fnref.0.1"><a href="#doc-fn.0.1"`, `<li id="doc-fn.0.1">`, "The source."},
		"[go](#销售-结论) [2](#A-b-1)\n# 销售 结论\n# A *b*\n# A b!": {`href="#doc-销售-结论"`, `id="doc-销售-结论"`, `href="#doc-a-b-1"`, `id="doc-a-b-1"`},
		"2020. a\n2024. b":                                   {`<li value="2020">`, `<li value="2024">`},
		"**Total**5, x**2 and y**2":                          {"<strong>Total</strong>5, x**2 and y**2"},
		"```\n\x1b[32mok\x1b[0m\a\n```":                      {"<code>ok␇"},
		"1. a\n1. b":                                         {"<li>a</li>\n<li>b</li>"},
		"a|b\n-|-\n1|2|3":                                    {"<td>3</td>"},
		"<details><summary>a</summary>\n\nb\n\n</details>":   {"<details open>"},
		"<div>1</div><div>2</div>":                           {`<span class="block">1</span><span class="block">2</span>`},
	} {
		wantText(t, string(show[*Document](t, "a.md", source, Options{}).HTML), parts...)
	}
}

// In these, W is a word of the text, and A one of an address or a description, which may show only on hovering.
var (
	inlinePieces = strings.Split("W¦W¦W ¦ W¦*W*¦**W**¦**W：**销¦_W_¦~W¦~~W~~¦`W`¦`¦*¦$W_W$¦$¦\\¦|¦[W]¦[W](A)¦[W](A \"A\")¦[](A)¦[W](#A)¦[W](x:A)¦"+
		"![A](A.png 'A')¦![A <A> [A](A)](http://A/)¦[W][used]¦[^1]¦[^W]¦<W>¦</W>¦<W W>¦<b W W>¦<W W=\"W\">¦<b>¦</b>¦<b>W</b>¦<script>¦</script>¦<style>¦<title>¦<textarea>¦"+
		"<iframe>¦<noscript>¦<object>¦<select>¦<svg>¦<plaintext>¦<template>¦<!-- W¦ W -->¦<![CDATA[W¦<?W¦<!W¦<div>¦</div>¦<table>¦</table>¦<td>¦<pre>¦<details>¦"+
		"<a href=\"A\">W</a>¦<img src=\"A\" alt=\"A\">¦<http://W.com>¦ www.W.com ¦&W;¦&amp;¦<¦>¦\"", "¦")
	lineStarts = strings.Split("¦¦¦\n¦\n¦# ¦> ¦- ¦- [ ] ¦1. ¦7) ¦    ¦\t¦```\n¦```W ¦~~~ ¦---\n¦===\n¦\n[W]: W\n¦\n[W]: W \"W\"\n¦\n[used]: A\n¦"+
		"\n[^1]: ¦\n[^W]: ¦\nW|W\n-|-\n¦W|W|W|¦\n---\nW: W\n---\n", "¦")
)

// generatedMarkdown gives each word once, so that a lost one cannot hide behind its twin.
func generatedMarkdown(random *rand.Rand) (source string, words []string) {
	var out strings.Builder
	for range 1 + random.IntN(6) {
		line := lineStarts[random.IntN(len(lineStarts))]
		for range random.IntN(5) {
			line += inlinePieces[random.IntN(len(inlinePieces))]
		}
		for i, r := range line + "\n" {
			if r != 'W' && r != 'A' || strings.HasSuffix(line[:i], "CD") || strings.HasSuffix(line[:i], "CDAT") {
				out.WriteRune(r)
				continue
			}
			words = append(words, fmt.Sprintf("%c%dq", r+'a'-'A', len(words)))
			out.WriteString(words[len(words)-1])
		}
	}
	return out.String(), words
}

func lostWord(words []string, safe SafeHTML) string {
	text, hovered := seen(safe)
	for _, word := range words {
		if !strings.Contains(text, word) && (word[0] == 'w' || !strings.Contains(hovered, word)) {
			return word
		}
	}
	return ""
}

func TestMarkdownLosesNoText(t *testing.T) {
	t.Parallel()
	random, failures := rand.New(rand.NewPCG(7, 8)), 0
	for i := 0; i < 1500 && failures < 12; i++ {
		source, words := generatedMarkdown(random)
		safe := show[*Document](t, "a.md", source, Options{inProcess: true}).HTML
		if checkInert(t, safe); lostWord(words, safe) != "" {
			failures++
			t.Errorf("%s is lost from\n%q in\n%q", lostWord(words, safe), source, safe)
		}
	}
}

// notebookText joins all that the pages of a notebook show, as HTML.
func notebookText(t *testing.T, data string) (all SafeHTML, images int) {
	for next := 1; next > 0; {
		book := show[*Notebook](t, "a.ipynb", data, Options{Row: next, inProcess: len(data) < 1<<20})
		for _, cell := range book.Cells {
			all += cell.Prose + SpansHTML(cell.Code)
			for _, output := range cell.Outputs {
				if all += output.HTML + SpansHTML([]Span{{Text: output.Text}}); output.Image.Base64 != "" {
					images++
				}
			}
		}
		next = book.Next
	}
	return all, images
}

func TestANotebookLosesNoText(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(9, 10))
	shapes := []string{
		`{"cell_type": "markdown", "source": %s}`, `{"source": %s, "cell_type": "markdown", "metadata": [], "attachments": null}`,
		`{"cell_type": "code", "execution_count": "3", "source": %s, "outputs": {}}`, `{"cell_type": "raw", "source": %s}`, `{"cell_type": 7, "source": %s}`,
		`{"outputs": [{"name": "stdout", "text": %s}]}`, `{"outputs": [{"ename": "E", "traceback": %s}]}`,
		`{"outputs": [{"data": {"text/markdown": %s, "text/plain": "<IPython.Markdown>"}}]}`,
		`{"outputs": [{"data": {"text/latex": %s, "text/plain": "<IPython.Latex>"}}]}`,
		`{"outputs": [{"data": {"application/json": {"a": %s}, "text/plain": "<IPython.JSON>"}}]}`,
		`{"outputs": [{"data": {"text/html": "<div><script>draw()</script></div>", "text/plain": %s}}]}`,
	}
	for range 300 {
		source, words := generatedMarkdown(random)
		text := must(json.Marshal(source))
		if random.IntN(2) == 0 {
			text = must(json.Marshal(strings.SplitAfter(source, "\n")))
		}
		data := `{"cells": [` + fmt.Sprintf(shapes[random.IntN(len(shapes))], text) + `]}`
		if shown, _ := notebookText(t, data); lostWord(words, shown) != "" {
			t.Errorf("%s is lost from\n%s in\n%q", lostWord(words, shown), data, shown)
		}
	}
}

func TestANotebookShowsItsCellsWhateverItsMetadata(t *testing.T) {
	for _, metadata := range []string{`{"kernelspec": "python3"}`, `{"kernelspec": null, "language_info": {"name": 3}}`, `[]`, `"none"`} {
		shown, _ := notebookText(t, `{"metadata": `+metadata+`, "nbformat": "4", "cells": [{"source": "import os"}]}`)
		wantText(t, string(shown), `<span class="hl-keyword">import</span>`)
	}
}

func TestALargeNotebookShowsEveryCellAndPlot(t *testing.T) {
	t.Parallel()
	plots := strings.Repeat(`{"data": {"image/png": "`+strings.Repeat("A", 370<<10)+`"}},`, 30)
	cells := `{"source": "plot()", "outputs": [` + plots + `{"text": "10%\r100%\r\ndone"}]},` +
		`{"cell_type": "markdown", "source": "` + strings.Repeat("> ", 40) + `deep"},` + strings.Repeat(`{"cell_type": "markdown", "source": "cell"},`, 1200)
	shown, images := notebookText(t, `{"cells": [`+cells+`{"source": "end"}]}`)
	text, _ := seen(shown)
	if wantText(t, text, "plot()100%\ndone", "> deep", "end"); images != 30 || strings.Count(text, "cell") != 1200 {
		t.Errorf("%d plots and %d cells", images, strings.Count(text, "cell"))
	}
}

func TestALinkToAnotherFileKeepsItsLine(t *testing.T) {
	page := show[*Document](t, "a.md", "[a](job.log#L1500-L1510) [b](b.md#Next-steps)", Options{Links: testLinks{}})
	wantText(t, string(page.HTML), `job.log#L1500"`, `b.md#doc-next-steps"`)
}
