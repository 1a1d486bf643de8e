package e2bapi

import (
	"context"
	"encoding/json"
	"net"
	"net/http"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/server"
)

// portHandler returns nil for a request that is not for a web server in a sandbox.
func (a *api) portHandler(r *http.Request) http.Handler {
	id, port := addressed(r)
	if id == "" || port == envdPort {
		return nil
	}
	if port == process.InterpreterPort {
		if isInterpreter(r) {
			return nil
		}
		return http.HandlerFunc(a.serveInterpreter)
	}
	return a.server.Proxy(server.Upstream{
		Dial: func(ctx context.Context) (net.Conn, error) { return a.app.DialE2B(ctx, id, port) },
		// It names no session, since a visitor may be a stranger to it.
		Fail: func(w http.ResponseWriter, err error) {
			body := errorJSON{Code: http.StatusBadGateway, Message: "The sandbox is running but port is not open", SandboxID: id, Port: port}
			if code := errs.CodeOf(err); notRunning(code) || code == errs.CodeNoLiveSandbox {
				body = gone(id, server.Problem{})
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(body.Code)
			_ = json.NewEncoder(w).Encode(body) //nolint:errchkjson // The visitor has left.
		},
	})
}
