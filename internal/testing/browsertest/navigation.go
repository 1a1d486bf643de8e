package browsertest

import (
	"sync"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// navigation knows whether the tab is on its way to another page.
type navigation struct {
	mu      sync.Mutex
	tab     cdp.FrameID
	asked   bool // The page has asked to be replaced.
	started bool // Chromium has begun on that.
}

// observe takes the tab's events, in order.
func (n *navigation) observe(event any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch e := event.(type) {
	case *page.EventFrameRequestedNavigation:
		if e.FrameID == n.tab && e.Disposition == page.ClientNavigationDispositionCurrentTab {
			n.asked, n.started = true, false
		}
	case *page.EventFrameStartedNavigating:
		n.started = n.started || e.FrameID == n.tab
	case *page.EventFrameNavigated:
		if e.Frame.ParentID == "" {
			n.tab, n.asked = e.Frame.ID, false
		}
	case *page.EventNavigatedWithinDocument:
		n.asked = n.asked && e.FrameID != n.tab
	case *page.EventFrameStoppedLoading:
		// A download ends here. Before the start, this is the old page's load ending.
		if e.FrameID == n.tab && n.started {
			n.asked = false
		}
	}
}

func (n *navigation) settled() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !n.asked
}

// follow waits for the page, if any, that a click or a key has asked for.
// Otherwise the next step could find its element on the page that is leaving.
func (b *Browser) follow() {
	b.t.Helper()
	// The page reports its request before it answers this. An error means that it has left.
	_, _ = evaluate[bool](b, "true", patience)
	if !testenv.Within(patience, b.navigation.settled) {
		b.fail("gave up waiting for the next page")
	}
}
