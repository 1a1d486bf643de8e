package browsertest

import (
	"context"
	"os"
	"path/filepath"
	"runtime"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// Frames are left out: they hold a sandbox's own documents.
const runAxe = `axe.run(document, {iframes: false, preload: false, resultTypes: ["violations"]}).then(({violations}) =>
	violations.flatMap(v => v.nodes.slice(0, 3).map(n => v.id + " at " + n.target + ": " + n.failureSummary)))`

// CheckAccessible fails the test for each violation that axe-core finds on the
// page, light and dark, and if the page scrolls sideways on a phone.
func (b *Browser) CheckAccessible() {
	b.t.Helper()
	_, here, _, _ := runtime.Caller(0)
	source, err := os.ReadFile(filepath.Join(filepath.Dir(here), "../../../tools/axe/node_modules/axe-core/axe.min.js"))
	if err != nil {
		testenv.Missing(b.t, "axe-core is not installed: run npm ci in tools/axe")
	}
	b.Wait("document.body")
	Eval[bool](b, string(source)+";true")
	for _, look := range []struct {
		name  string
		dark  bool
		width int64
	}{{"dark", true, Wide}, {"light and narrow", false, Narrow}, {"light", false, Wide}} {
		b.Dark(look.dark)
		b.Resize(look.width)
		for _, violation := range Eval[[]string](b, runAxe) {
			b.t.Errorf("%s, %s: %s", b.URL(), look.name, violation)
		}
		if width := Eval[int64](b, "document.documentElement.scrollWidth"); width > look.width {
			b.t.Errorf("%s, %s: the page is %d px wide in a window of %d", b.URL(), look.name, width, look.width)
		}
	}
}

// Screenshots saves the page as NAME-light.png, NAME-dark.png and
// NAME-narrow.png in the folder $SCREENSHOTS. Without that it does nothing.
func (b *Browser) Screenshots(name string) {
	b.t.Helper()
	dir := os.Getenv("SCREENSHOTS")
	if dir == "" {
		return
	}
	b.Wait("document.body")
	b.save(filepath.Join(dir, name+"-light.png"))
	b.Dark(true)
	b.save(filepath.Join(dir, name+"-dark.png"))
	b.Dark(false)
	b.Resize(Narrow)
	b.save(filepath.Join(dir, name+"-narrow.png"))
	b.Resize(Wide)
}

// Illustration saves the top of the page as NAME.webp in the folder
// $ILLUSTRATIONS, small enough for the docs. Without that it does nothing.
func (b *Browser) Illustration(name string, height int64) {
	b.t.Helper()
	dir := os.Getenv("ILLUSTRATIONS")
	if dir == "" {
		return
	}
	b.Do(chromedp.EmulateViewport(1200, height), chromedp.MouseEvent("mouseMoved", 0, 0))
	b.Wait("scrollTo(0, 0), true")
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	shot, err := chromedp.Call(ctx, page.CaptureScreenshot, page.CaptureScreenshotParams{Format: page.CaptureScreenshotFormatWebp, Quality: new(int64(88))})
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, name+".webp"), shot.Data, 0o644)
	}
	if err != nil {
		b.t.Fatalf("illustration: %v", err)
	}
	b.Resize(Wide)
}

func (b *Browser) save(path string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	image, err := chromedp.Run(ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil {
		err = os.WriteFile(path, image, 0o644)
	}
	if err != nil {
		b.t.Fatalf("screenshot: %v", err)
	}
}
