package e2bapi

import (
	"encoding/json"
	"net/http"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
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
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fail := func(w http.ResponseWriter, err error) { refuseVisitor(w, r, id, port, err) }
		open, err := a.app.E2BPort(r.Context(), id, port, auth.Secret(r.Header.Get(trafficTokenHeader)), a.server.ClientAddress(r))
		if err != nil {
			fail(w, err)
			return
		}
		r.Header.Del(trafficTokenHeader) // It also opens the sandbox's commands and files.
		a.server.Proxy(server.Upstream{Dial: open.Dial, Port: port, Host: open.Host, Fail: fail}).ServeHTTP(w, r)
	})
}

// refuseVisitor names no session, since a visitor may be a stranger to it.
func refuseVisitor(w http.ResponseWriter, r *http.Request, id fleet.E2BID, port uint16, err error) {
	body := errorJSON{Code: http.StatusBadGateway, Message: "The sandbox is running but port is not open", SandboxID: id, Port: port}
	text := "Nothing answers at this address. The app may have stopped, or not have started yet."
	switch code := errs.CodeOf(err); {
	case notRunning(code) || code == errs.CodeNoLiveSandbox:
		body = gone(id, server.Problem{})
		text = "This app is no longer running. Open it again from where you got its address."
	case code == errs.CodeForbidden:
		body.Code, body.Message = http.StatusForbidden, err.Error()
		text = "This app is private."
	case code == errs.CodeSuspended:
		body.Code, body.Message = http.StatusForbidden, "The sandbox is suspended"
		text = "This app is suspended."
	}
	if server.WantsPage(r) {
		server.VisitorNotice{Status: body.Code, Title: "Not available", Text: text}.Send(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(body.Code)
	_ = json.NewEncoder(w).Encode(body) //nolint:errchkjson // The visitor has left.
}
