package web_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

func TestAnErasuresPageListsWhatStays(t *testing.T) {
	const lee = "lee@example.com"
	f := start(t)
	f.Write(f.Session("acme", "budget", lee, "Budget for 2027"), "notes.txt", "his")
	handedOver := f.Session("acme", "handover", lee, "Churn report")
	f.Write(handedOver, "notes.txt", "shared")
	f.must(errorOf(f.Core.Checkpoints.Take(t.Context(), handedOver, "", byTester)))
	f.Session("acme", "handover", "bo@example.com", "Churn report, from "+lee)
	asked := fleet.Cause{Actor: byTester.Actor, Reason: lee + " about j." + lee}
	f.must(errorOf(f.Core.Sessions.Hold(t.Context(), f.working("acme", "dispute"), time.Now().Add(time.Hour), asked)))

	plan := f.submit("/plans", "action", "erase", "pick", "user", "user", lee, "tenant", "acme")
	b := f.browse(plan)
	b.WaitText("#mentions", "part of a longer name or address")
	b.WaitText("#mentions", "will be replaced by [erased]")
	b.CheckAccessible()
	b.Screenshots("erase-mentions-preview")
	f.Admin.Get("/api/v1"+plan).Want(http.StatusOK, `"fate":"unsure"`, `"fate":"replaced"`).Without(`"checked"`)

	f.Session("acme", "tomorrow", lee, "Made after the preview")
	f.apply(plan, "Request 118")
	b.WaitText("#plan", "This erasure is incomplete")
	b.WaitText("#items", "after the preview. Erase again")
	b.CheckAccessible()
	b.Screenshots("erase-mentions-done")
	f.Admin.Get("/api/v1"+plan).Want(http.StatusOK, `"checked"`, `"session":"tomorrow"`, `"fate":"stored"`)
	receipt := f.Admin.Get(plan+"/receipt").Want(http.StatusOK, "INCOMPLETE", "acme/tomorrow", "of acme/dispute").Without(lee)
	if strings.Contains(receipt.Body, "finished") {
		t.Errorf("the receipt says that it has finished:\n%s", receipt.Body)
	}
}
