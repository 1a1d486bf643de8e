// Package browsertest drives Chromium for tests, as a person would. A script
// error or a breach of the content security policy fails the test.
package browsertest

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// patience bounds each step. It is generous, for loaded machines.
const patience = 60 * time.Second

// Widths of the window, in pixels.
const (
	Wide   = 1440
	Narrow = 390
)

// Browser is one tab of a private Chromium, with its own cookies. Its methods
// end the test when they fail. Selectors are CSS.
type Browser struct {
	t          testing.TB
	ctx        context.Context
	navigation navigation

	mu       sync.Mutex
	errors   []string
	expected []string
}

// New starts Chromium, wide and light, until the test ends. It looks for the
// program named by $CHROMIUM, then for the usual names on PATH.
func New(t testing.TB) *Browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program(t)), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("hide-scrollbars", true),
		// Programs treat names below localhost as special, so a test of a real domain takes one of these.
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1"),
		// Without a mouse, headless Chromium matches no hover styles.
		chromedp.Flag("blink-settings", "primaryHoverType=2,availableHoverTypes=2"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	b := &Browser{t: t, ctx: ctx}

	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.note(message)
		}
	})
	t.Cleanup(func() {
		closeTab()
		stop()
		listening.Wait()
		for _, text := range b.errors {
			if !slices.ContainsFunc(b.expected, func(part string) bool { return strings.Contains(text, part) }) {
				t.Errorf("browser console: %s", text)
			}
		}
	})
	if err := chromedp.Listen(ctx, b.navigation.observe); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	b.Resize(Wide)
	b.Dark(false)
	return b
}

func program(t testing.TB) string {
	t.Helper()
	for _, name := range []string{
		os.Getenv("CHROMIUM"), "chromium", "chromium-browser", "google-chrome",
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	testenv.Missing(t, "Chromium is not on PATH: install the package chromium, or set CHROMIUM")
	return ""
}

// note leaves out failed page loads and sockets, which tests cause on purpose
// and can see for themselves. A missing asset is an error.
func (b *Browser) note(message chromedp.ConsoleMessage) {
	if message.Type != chromedp.ConsoleError && !message.IsException() {
		return
	}
	missingAsset := strings.Contains(message.URL, "/static/") && strings.Contains(message.Text, "status of")
	if message.Source == "network" && !missingAsset || strings.Contains(message.Text, "htmx:ws:error") {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.errors = append(b.errors, message.Text+" ("+message.URL+")")
}

// ExpectError lets console errors that contain part pass.
func (b *Browser) ExpectError(part string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expected = append(b.expected, part)
}

// Do runs chromedp actions.
func (b *Browser) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.fail("%v", err)
	}
}

func send[P, R any](b *Browser, command cdp.Command[P, R], params P) R {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Call(ctx, command, params)
	if err != nil {
		b.t.Fatalf("%s: %v", command.Method, err)
	}
	return result
}

// Resize sets the width of the window.
func (b *Browser) Resize(width int64) {
	b.t.Helper()
	b.ResizeTo(width, 900)
}

// ResizeTo sets the width and the height of the window.
func (b *Browser) ResizeTo(width, height int64) {
	b.t.Helper()
	b.Do(chromedp.EmulateViewport(width, height))
}

// Dark sets the colour scheme that the person prefers.
func (b *Browser) Dark(dark bool) {
	b.t.Helper()
	scheme := "light"
	if dark {
		scheme = "dark"
	}
	send(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
}

// DisableScripts stops the pages' own scripts, from the next page on.
func (b *Browser) DisableScripts() {
	b.t.Helper()
	send(b, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
}
