package server_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
)

func TestPreviewsInABrowser(t *testing.T) {
	app := filesStart(t, servertest.Options{})
	app.putSamples()
	b := filesBrowser(t, app)
	open := func(name string) { b.Open(app.URL + filesURL("", name)) }
	holds := func(what, expression string) {
		t.Helper()
		if !browsertest.Eval[bool](b, "!!("+expression+")") {
			t.Errorf("%s: it is not so that %s", b.URL(), what)
		}
	}
	const pictured = `document.querySelector("#preview img").naturalWidth`

	for name, texts := range map[string][]string{
		"reports/sales-memo.docx":   {"Revenue came to $136,044 from 480 orders", "$43,461", "Send the figures", "Layout, fonts and colours are not kept"},
		"reports/board-review.pptx": {"Its best month was August", "$43,461", "West is the one to watch.", "4 slides · Layout"},
		"exports/orders.parquet":    {"decimal(10, 2)", "2026-09-", `["sample", "bulk"]`, "Rows 461–480 of 480"},
		"exports/shop.sqlite":       {"by_region", "Trail jacket", "NULL", "Rows 461–480 of 480"},
	} {
		if strings.HasPrefix(name, "reports/") {
			open(name)
			b.Wait(pictured)
		} else { // The last page is short, and so is quick to check.
			b.Open(app.URL + filesURL("", name, "row", "461"))
		}
		for _, text := range texts {
			b.WaitText("#preview", text)
		}
		b.Screenshots("files-" + filepath.Base(name))
		b.CheckAccessible()
	}

	app.put("markup.docx", filesZip("word/document.xml", `<document><p><r><t>&lt;img src=x&gt;</t></r><oMath><t>&lt;hr&gt;</t></oMath></p></document>`))
	open("markup.docx")
	holds("a document's text stays text", `!document.querySelector("#contents :is(img, hr)") && contents.innerText.includes("<img src=x>")`)

	app.put("tall.csv", `id,"`+strings.Repeat("a line of a question\n", 300)+"\"\n"+strings.Repeat("1,yes\n", 100))
	open("tall.csv")
	const secondRowInView = `(({x, y}) => document.elementFromPoint(x + 5, y + 5))(document.querySelectorAll(".grid tbody tr")[%d].cells[1].getBoundingClientRect())?.innerText === "1"`
	holds("the second row is in view", fmt.Sprintf(secondRowInView, 1))
	holds("the first row scrolls away", `contents.scrollTop = 300, `+fmt.Sprintf(secondRowInView, 9))

	var strip bytes.Buffer
	filesMust(0, png.Encode(&strip, image.NewGray(image.Rect(0, 0, 300, 9000))))
	app.put("tall.png", strip.String())
	open("tall.png")
	b.Wait(pictured)
	holds("the image keeps its width, and scrolls from its top", `(box => box.scrollHeight > 9000 && box.clientHeight < innerHeight &&
		box.firstElementChild.width === 300 && box.firstElementChild.getBoundingClientRect().top > box.getBoundingClientRect().top)(document.querySelector(".files-media"))`)

	app.put("train.log", "epoch 1\r 10%\r100%\ndone\n")
	open("train.log")
	holds("a progress bar shows its last state", `document.querySelector("#L1 code").innerText === "100%"`)
	b.ClickText("Show every state")
	b.WaitText("#L1", "epoch 1\n 10%\n100%")

	b.DisableScripts()
	open("reports/q3-sales.xlsx")
	b.WaitText(".grid", "31.9%")
	holds("a cell's stored value shows on hovering", `document.querySelector('td[title^="Stored: 0.319"]')`)
	holds("the link takes the focus", `document.querySelector('a[href*="cells=stored"]').focus(), true`)
	b.Press(kb.Enter)
	b.WaitText(".grid", "Stored\n0.319")
	b.ClickText("Orders")
	b.WaitText(".grid", "Stored\n46204")
}
