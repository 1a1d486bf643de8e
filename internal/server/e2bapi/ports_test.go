package e2bapi_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

func TestNothingThatAViewerSeesOpensAPort(t *testing.T) {
	f := start(t, servertest.Options{})
	b, other := f.create("{}"), f.create(`{"metadata": {"sandboard.session": "named"}}`)
	b.write("a.txt", "work")
	visit := func(id string) *servertest.Reply {
		return f.Anonymous().At(f.E2BURL).With("E2b-Sandbox-Id", id).With("E2b-Sandbox-Port", "3000").Get("/")
	}
	// Only a visitor who is let in learns that nothing listens on the port.
	visit(b.ID).Want(http.StatusBadGateway, "port is not open")
	visit(other.ID).Want(http.StatusBadGateway, "port is not open")

	shown := string(fleet.E2BID(b.ID).Stored())
	key, othersKey := b.ID[len(shown):], other.ID[len(shown):]
	for _, id := range []string{shown, shown + othersKey, shown + strings.Repeat("0", len(key)), b.ID + "0"} {
		visit(id).Want(http.StatusBadGateway, "was not found")
	}
	for _, person := range []*servertest.Client{f.As(auth.Viewer), f.As(auth.Support), f.Person("ada", auth.Admin)} {
		for _, page := range []string{
			"/sessions", "/sessions/acme/" + shown, "/sessions/acme/" + shown + "/ticket", "/sandboxes",
			"/api/v1/sessions", own(shown), "/api/v1/sandboxes", "/api/v1/events",
		} {
			person.Get(page).Want(http.StatusOK, shown).Without(key, othersKey)
		}
		person.Get("/sessions/acme/named").Want(http.StatusOK).Without(othersKey)
	}

	// The backend's id still names the session, and an id from before an upgrade still connects.
	f.Bearer(f.key).Get(own(b.ID)).Want(http.StatusOK, `"id":"`+shown+`"`, `"e2b_id":"`+b.ID+`"`)
	f.As(auth.Support).Get("/api/v1/sessions?q="+b.ID).Want(http.StatusOK, `"id":"`+shown+`"`)
	f.control.Do(http.MethodPost, "/sandboxes/"+shown+"/connect", `{"timeout": 60}`).Want(http.StatusOK, b.ID, b.Token)
	b.envd.With("E2b-Sandbox-Id", shown).Get(files("a.txt")).Want(http.StatusOK, "work")
}
