package browsertest

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// Open loads a URL, and returns the status of the page that it ends on.
func (b *Browser) Open(url string) int {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	began := time.Now()
	response, err := chromedp.RunResponse(ctx, chromedp.Navigate(url))
	if err != nil {
		b.t.Fatalf("open %s: %v", url, err)
	}
	if response == nil {
		// chromedp stops waiting if the page that is being left changes its own address.
		return await[int](b, url, fmt.Sprintf(`performance.timeOrigin >= %d ? performance.getEntriesByType("navigation")[0].responseStatus : null`, began.UnixMilli()))
	}
	return int(response.Status)
}

// Reload loads the page again, and agrees to send its form again if it has one.
func (b *Browser) Reload() {
	b.t.Helper()
	before := Eval[float64](b, "performance.timeOrigin")
	send(b, page.Reload, page.ReloadParams{})
	b.Wait(fmt.Sprintf("performance.timeOrigin > %f + 1", before))
}

// Back presses the browser's Back button. A script could not, since its page may be gone before it answers.
func (b *Browser) Back() {
	b.t.Helper()
	history := send(b, page.GetNavigationHistory, cdp.Empty{})
	if history.CurrentIndex < 1 {
		b.fail("there is no page to go back to")
	}
	previous := history.Entries[history.CurrentIndex-1]
	send(b, page.NavigateToHistoryEntry, page.NavigateToHistoryEntryParams{EntryID: previous.ID})
}

// Eval returns the value of a JavaScript expression, awaiting a promise.
func Eval[T any](b *Browser, expression string) T {
	b.t.Helper()
	value, err := evaluate[T](b, expression, patience)
	if err != nil {
		b.fail("evaluate %.200s: %v", expression, err)
	}
	return value
}

func evaluate[T any](b *Browser, expression string, limit time.Duration) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, limit)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// await asks again until an expression is not null. It ignores errors
// meanwhile, because the page may be changing under it.
func await[T any](b *Browser, what, expression string) T {
	b.t.Helper()
	var value *T
	var err error
	if !testenv.Within(patience, func() bool {
		value, err = evaluate[*T](b, `document.readyState === "complete" ? (`+expression+`) : null`, patience)
		return err == nil && value != nil
	}) {
		b.fail("gave up waiting for %s (last error: %v)", what, err)
	}
	return *value
}

// Wait waits until a JavaScript expression is truthy.
func (b *Browser) Wait(expression string) {
	b.t.Helper()
	await[bool](b, expression, "("+expression+") ? true : null")
}

// WaitFor waits until an element is visible.
func (b *Browser) WaitFor(selector string) {
	b.t.Helper()
	await[bool](b, selector, visible(selector)+".length ? true : null")
}

// WaitText waits until a visible element shows text.
func (b *Browser) WaitText(selector, text string) {
	b.t.Helper()
	await[bool](b, fmt.Sprintf("%q in %s", text, selector),
		visible(selector)+".some(e => e.innerText.includes("+quote(text)+")) || null")
}

// WaitGone waits until no such element is visible.
func (b *Browser) WaitGone(selector string) {
	b.t.Helper()
	await[bool](b, selector+" to go", visible(selector)+".length ? null : true")
}

// WaitLive waits until the page's socket is connected.
func (b *Browser) WaitLive() {
	b.t.Helper()
	b.WaitFor(`#connection[data-state="live"]`)
}

// Text waits for an element, and returns what it shows.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return await[string](b, selector, visible(selector)+"[0]?.innerText ?? null")
}

// Count counts the visible elements, without waiting.
func (b *Browser) Count(selector string) int {
	b.t.Helper()
	return await[int](b, selector, visible(selector)+".length")
}

// URL returns the address of the page.
func (b *Browser) URL() string {
	b.t.Helper()
	return await[string](b, "the address", "location.href")
}

type point struct{ X, Y float64 }

// aim scrolls to an element, and waits until nothing covers it.
func (b *Browser) aim(what, element string) point {
	b.t.Helper()
	return await[point](b, what, `(e => {
		if (!e) return null;
		e.scrollIntoView({block: "nearest", inline: "nearest"});
		const box = e.getClientRects()[0], X = box.x + box.width / 2, Y = box.y + box.height / 2;
		return e.contains(document.elementFromPoint(X, Y)) ? {X, Y} : null;
	})(`+element+`)`)
}

// Click clicks the first visible element with the mouse, and follows where that leads.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.click(selector, visible(selector)+"[0]")
}

// ClickText clicks the link, button or label that shows text: one that shows
// just that, or else the first that contains it. An open dialog comes first.
// What is only in a menu is clicked after opening that.
func (b *Browser) ClickText(text string) {
	b.t.Helper()
	b.click(fmt.Sprintf("a link or button %q", text), `((all, text) => {
		const found = all.find(e => e.innerText.trim().split("\n")[0] === text) ?? all.find(e => e.innerText.includes(text));
		if (!found) [...document.querySelectorAll("#more:not([open]) button span")].find(e => e.textContent.includes(text))?.closest("details").firstElementChild.click();
		return found;
	})(`+visible("a, button, summary, label")+`.filter(e => (document.querySelector("dialog[open]") ?? document).contains(e)), `+quote(text)+`)`)
}

// ClickThrough opens an entry of the top bar, and then one of its tabs.
func (b *Browser) ClickThrough(entry, tab string) {
	b.t.Helper()
	b.ClickText(entry)
	b.WaitText(".top-tabs", tab)
	b.ClickText(tab)
}

func (b *Browser) click(what, element string) {
	b.t.Helper()
	at := b.aim(what, element)
	b.Do(chromedp.MouseClickXY(at.X, at.Y))
	b.follow()
}

// Hover moves the mouse onto an element.
func (b *Browser) Hover(selector string) {
	b.t.Helper()
	at := b.aim(selector, visible(selector)+"[0]")
	b.Do(chromedp.MouseEvent("mouseMoved", at.X, at.Y))
}

// Type replaces what a field holds, key by key.
func (b *Browser) Type(selector, text string) {
	b.t.Helper()
	await[bool](b, selector, "(e => e ? (e.focus(), e.select(), true) : null)("+visible(selector)+"[0])")
	b.Press(text)
}

// Press sends keys to whatever has the focus. Package kb of chromedp names the special ones.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	for _, key := range keys {
		// chromedp sends the character apart, so it would be typed even if the page took the key.
		events := kb.Encode(key)
		down, up := *events[0], *events[len(events)-1]
		down.Text, down.UnmodifiedText = events[1].Text, events[1].UnmodifiedText
		send(b, input.DispatchKeyEvent, down)
		send(b, input.DispatchKeyEvent, up)
	}
	b.follow()
}

// Choose picks the option of a select that has a value.
func (b *Browser) Choose(selector, value string) {
	b.t.Helper()
	await[bool](b, fmt.Sprintf("option %q of %s", value, selector), `((e, value) => {
		if (![...e.options].some(option => option.value === value)) return null;
		e.value = value;
		for (const type of ["input", "change"]) e.dispatchEvent(new Event(type, {bubbles: true}));
		return true;
	})(`+visible(selector)+"[0], "+quote(value)+")")
}

// fail ends the test, saying what the page showed.
func (b *Browser) fail(format string, args ...any) {
	b.t.Helper()
	page, _ := evaluate[string](b, `location.href + "\n" + document.body.innerText`, 5*time.Second)
	b.t.Fatalf("%s\npage: %.3000s", fmt.Sprintf(format, args...), page)
}

func visible(selector string) string {
	return "[...document.querySelectorAll(" + quote(selector) + ")].filter(e => e.checkVisibility({visibilityProperty: true}))"
}

func quote(text string) string {
	literal, _ := json.Marshal(text) // A string always encodes.
	return string(literal)
}

// Downloads returns a folder that receives what is downloaded from now on.
func (b *Browser) Downloads() string {
	b.t.Helper()
	dir := b.t.TempDir()
	send(b, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: dir})
	return dir
}
