package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/web/templates"
)

func (f *fixture) save(key fleet.SessionKey) fleet.CheckpointID {
	f.t.Helper()
	saved, err := f.Core.Checkpoints.Take(f.t.Context(), key, "", byTester)
	f.must(err)
	return saved.ID
}

func TestADiffShowsAndRewindsWhatWasAskedFor(t *testing.T) {
	f := start(t)
	key := f.working("acme", "mine")
	rows := strings.Repeat(`{"region":"north"},`, 300)
	f.Write(key, "data.json", rows+`{"total":1200},`+rows)
	before := f.save(key)
	f.Write(key, "data.json", rows+`{"total":7},`+rows)
	f.Write(key, "notes.txt", "later notes")
	diff := f.URL + templates.SessionPath(key) + "/diff?to=" + string(f.save(key))

	b := f.browse("/")
	b.Open(diff)
	b.Choose("[name=from]", string(fleet.EmptyWorkspace))
	b.Click(".compare button")
	b.WaitText("#diff-title", "2 added")
	expect(t, b, `document.querySelector("[name=from]").selectedOptions[0].text`, "An empty workspace")

	b.Open(diff + "&path=/workspace/data.json&from=" + string(before))
	b.WaitText(".removed mark", "1200")
	b.WaitText("td.added:has(mark)", `{"total":7},{"region"`)
	b.CheckAccessible()
	b.Screenshots("diff-long-line")
	b.ClickText("Rewind to before…")
	b.Type("#rewind [name=reason]", "the total was cut")
	b.ClickText("Rewind")
	b.WaitFor("#facts")
	const file = "/api/v1/tenants/acme/sessions/mine/file?path=/workspace/"
	f.Admin.Get(file+"data.json").Want(http.StatusOK, `"total":1200`)
	f.Admin.Get(file+"notes.txt").Want(http.StatusOK, "later notes")
}
