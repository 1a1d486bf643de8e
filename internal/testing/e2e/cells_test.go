package e2e

import (
	"testing"

	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestSupportSeesACellsChartAndTracebackAndBringsItsFileBack(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	testenv.DataPython(t)
	server := install(t, "").start("--e2b-listen", "127.0.0.1:0")
	key := ask[struct{ Token string }](server.api, "POST", "/tokens", `{"name": "agent", "role": "app", "tenants": ["acme"], "format": "e2b"}`).Token
	out, err := testenv.Node(t, testenv.E2BEnv(server.e2bURL(), key), example(t, "cells")).CombinedOutput()
	if want := "{'North': 165, 'South': 80}\nA bar chart: Sales by region\nKeyError: 'amount'\n"; err != nil || string(out) != want {
		t.Fatalf("the script printed %q: %v", out, err)
	}

	b := browsertest.New(t)
	b.Open(ask[struct{ Link string }](server.api, "POST", "/invitations", `{"name": "sam", "role": "support"}`).Link)
	b.ClickText("Accept and sign in")
	b.Open(server.url + "/sessions?q=ana@example.com")
	b.ClickText("Sales by region, charted")
	b.WaitText("#story", "changed sales.csv")
	b.WaitText("#story", "KeyError")
	b.ClickText("sales = pd.read_csv")
	b.WaitText(".step-output table", "South")
	b.ClickText("plt.bar(")
	b.Wait(`document.querySelector(".step-output .plot img")?.naturalWidth > 300`)
	b.ClickText("pd.read_csv('sales.csv')['amount']")
	b.WaitText(".step-output .output.bad", "KeyError: 'amount'")
	b.CheckAccessible()
	b.Screenshots("cells")
	story := b.URL()

	b.Open(browsertest.Eval[string](b, `[...document.querySelectorAll("[data-output]")][2].href`))
	b.WaitText("#command", "Python cell")
	b.CheckAccessible()
	b.Screenshots("cell")

	b.Open(story + "/files?path=/workspace/sales.csv")
	b.ClickText("Versions")
	b.ClickText("totals.to_frame")
	b.Type(`.step.focused [name="reason"]`, "SUP-1")
	b.Click(".step.focused button.primary")
	b.WaitText("#toast", "The file is back")
	b.Open(story + "/files?path=/workspace/sales.csv")
	b.WaitText("#contents", "45")
}
