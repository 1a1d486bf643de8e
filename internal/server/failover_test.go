package server_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestAServerIsNotReadyDuringAFailoverAndGoesOnAfterIt(t *testing.T) {
	t.Parallel()
	pair := dbtest.StartPair(t)
	a := apiStart(t, servertest.Options{DB: dbtest.Open(t, db.Options{Database: pair.URL, Deployment: dbtest.Deployment})})
	const file = apiChat + "/file?path=/workspace/a.txt"
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	a.ok("PUT "+file, "before")

	pair.Primary.Stop()
	pair.Primary.StartAsStandby(pair.Standby)
	a.Anonymous().Get("/readyz").Want(http.StatusServiceUnavailable, "read-only")
	a.Anonymous().Get("/healthz").Want(http.StatusOK)
	a.refused(http.StatusServiceUnavailable, "provider_unavailable", "PUT "+file, "meanwhile")

	pair.Standby.Promote()
	testenv.Eventually(t, time.Minute, "readiness", func() bool { return a.Anonymous().Get("/readyz").Status == http.StatusOK })
	a.call("GET "+file, "").Want(http.StatusOK, "before")
	a.ok("PUT "+file, "after").has("outcome=reused")
	a.want(http.StatusCreated, "PUT /tenants/acme/sessions/new", "")
}
