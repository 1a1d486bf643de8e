package e2bapi_test

import (
	"net/http"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

func TestAClientsSecretsReachItsProgramsAndAreNotStored(t *testing.T) {
	const value = "tok-sample-123456"
	f := start(t, servertest.Options{})
	b := f.create(`{"envVars": {"K": "` + value + `\n"}}`)
	b.wantOutput("echo $K "+value, value+" "+value+"\n")
	b.begin("sleep 300; echo " + value)
	b.rpc("/process.Process/List", "{}").Want(http.StatusOK, "sleep 300; echo [masked: K]").Without(value)
	f.As(auth.Support).Get(own(b.ID)+"/commands").Want(http.StatusOK, "echo $K [masked: K]").Without(value)
}
