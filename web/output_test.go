package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/web/templates"
)

func TestOutputOutlastsClearAndIsDownloadedMaskedAndAudited(t *testing.T) {
	f := start(t, requiringReasons)
	f.needCommands()
	key := f.working("acme", "mine")
	command := sandbox.Command{
		Line:       `printf 'no such table: %s\n\033[H\033[2J\033[3J1%%\r2%%\n' "$KEY"; sleep 300`,
		Env:        map[string]string{"KEY": "tok-sample-123456"},
		Background: true,
	}
	run, _, err := f.Core.Commands.Start(t.Context(), key, command, servertest.Tester)
	f.must(err)
	page, sam := templates.CommandPath(key, run.ID), f.Person("sam", auth.Support)
	if to := sam.Get(page + "/output").Want(http.StatusSeeOther).Header.Get("Location"); to != page {
		t.Errorf("without a reason, the download leads to %s", to)
	}
	sam.Form(templates.SessionPath(key)+"/reason", "reason", "SUP-7").Want(http.StatusSeeOther)

	const raw = "no such table: [masked: KEY]\n\x1b[H\x1b[2J\x1b[3J1%\r2%\n"
	f.until("it has printed", func() bool { return sam.Get(page+"/output").Want(http.StatusOK).Body == raw })
	sam.Form(page+"/stop", "reason", "enough").Want(http.StatusSeeOther)
	download := sam.Get(page+"/output").Want(http.StatusOK, raw)
	if how := download.Header.Get("Content-Disposition"); !strings.HasPrefix(how, "attachment") {
		t.Errorf("the download is %q", how)
	}
	looks := f.Audit(auth.Filter{Action: auth.OutputViewed})
	if len(looks) == 0 || looks[0].Reason != "SUP-7" {
		t.Errorf("the audit has %+v", looks)
	}
	sam.Get(page).Want(http.StatusOK, "no such table: [masked: KEY]\n2%", "1 earlier one").Without("tok-sample")
}
