package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/sandboard/sandboard/internal/browsertest"
)

func TestAPresenterShowsTheDemo(t *testing.T) {
	t.Parallel()
	in := install(t, "")
	server := in.start("demo")
	if sessions := list[session](server.api, "/sessions", nil); len(sessions) < 50 {
		t.Errorf("the demo has %d sessions", len(sessions))
	}
	presenter := signIn(t, server)
	presenter.WaitText("#demo", "sample data")
	presenter.Screenshots("demo")

	tour := browsertest.Eval[[]string](presenter.Browser, `[...document.querySelectorAll("#demo-tour a")].map(a => a.getAttribute("href"))`)
	for i, step := range tour {
		presenter.visit(step)
		presenter.Screenshots(fmt.Sprint("tour-", i+1))
	}

	presenter.ClickText("Take the tour")
	presenter.ClickText("Undo a reclaim")
	presenter.WaitFor("#plan-heading")
	presenter.ClickText("Undo…")
	presenter.apply("For the audience", 5)

	orphans := count(server.scan(), ofClass("orphan"))
	presenter.ClickText("Cause trouble")
	presenter.ClickText("Leak an orphan")
	presenter.WaitFor("#sandbox-rows")
	presenter.ClickText("Reap all")
	presenter.apply("Leaked", orphans+1)

	server.stop()
	for _, pattern := range []string{"sandboard-demo-*", "sandboard"} {
		if left, _ := filepath.Glob(in.path(pattern)); len(left) > 0 {
			t.Errorf("the demo left %s", left)
		}
	}
}
