package e2bapi

import (
	"net/http"

	"connectrpc.com/connect"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

// errorJSON is the error of the control plane, of envd's files, and of the proxy before envd.
type errorJSON struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	// Kind is the code that Sandboard's own API would give.
	Kind      errs.Code   `json:"error_code,omitempty"`
	SandboxID fleet.E2BID `json:"sandboxId,omitempty"`
	Port      uint16      `json:"port,omitzero"`
}

// notRunning reports whether an error means, to a client, that its sandbox is dead or paused.
func notRunning(code errs.Code) bool {
	return code == errs.CodeSessionNotFound || code == errs.CodeSessionEnded || code == errs.CodeSandboxPaused
}

// gone has the words by which clients know a sandbox that does not run.
func gone(id fleet.E2BID, p server.Problem) errorJSON {
	message := app.ErrNoE2BSandbox.Message
	if p.Code == errs.CodeSandboxPaused {
		message += ": " + p.Detail
	}
	return errorJSON{Code: http.StatusBadGateway, Message: message, SandboxID: id}
}

func errorOf(p server.Problem) errorJSON {
	switch {
	case notRunning(p.Code):
		p.Status = http.StatusNotFound
	case p.Code == errs.CodeSandboxBusy || p.Code == errs.CodeNoLiveSandbox:
		// Clients take a 409 for "paused already" and a 404 for "gone", and try a 503 again.
		p.Status = http.StatusServiceUnavailable
	}
	return errorJSON{Code: p.Status, Message: p.Detail, Kind: p.Code}
}

// Fail implements [server.Protocol].
func (a *api) Fail(r *server.Request, p server.Problem) error {
	r.Response().Header().Del("WWW-Authenticate")
	body := errorOf(p)
	switch id, _ := addressed(r.Request()); {
	case isEnvd(r) && notRunning(p.Code):
		body = gone(id, p)
	case isRPC(r.Request().URL.Path):
		return a.failRPC(r, p)
	case isInterpreter(r.Request()):
		return r.String(body.Code, body.Message)
	case isEnvd(r):
		allowAnyOrigin(r)
		body.Kind = ""
	}
	return r.JSON(body.Code, body)
}

// failRPC answers a call that was refused before it began, in the form that it expects.
func (a *api) failRPC(r *server.Request, p server.Problem) error {
	if p.Status == http.StatusUnauthorized || p.Status == http.StatusForbidden {
		// A stream would say so with a 200, which hides a refused credential from logs and proxies.
		return r.JSON(p.Status, map[string]string{"code": rpcCodes[p.Code].String(), "message": p.Detail})
	}
	return connect.NewErrorWriter(rpcOptions(r.Request().URL.Path)...).Write(r.Response(), r.Request(), rpcErrorOf(p))
}

var rpcCodes = map[errs.Code]connect.Code{
	errs.CodeInvalid:         connect.CodeInvalidArgument,
	errs.CodeTooLarge:        connect.CodeInvalidArgument,
	errs.CodeFileNotFound:    connect.CodeNotFound,
	errs.CodeCommandNotFound: connect.CodeNotFound,
	errs.CodeNotFound:        connect.CodeNotFound,
	errs.CodeUnsupported:     connect.CodeUnimplemented,
	errs.CodeUnauthorized:    connect.CodeUnauthenticated,
	errs.CodeForbidden:       connect.CodePermissionDenied,
	errs.CodeSuspended:       connect.CodePermissionDenied,
	errs.CodeRateLimited:     connect.CodeResourceExhausted,
	errs.CodeTenantLimit:     connect.CodeResourceExhausted,
	errs.CodeInternal:        connect.CodeInternal,

	errs.CodeProviderUnavailable: connect.CodeUnavailable,
	errs.CodeSandboxBusy:         connect.CodeUnavailable,
	errs.CodeNoLiveSandbox:       connect.CodeUnavailable,
}

func rpcErrorOf(p server.Problem) *connect.Error {
	code, known := rpcCodes[p.Code]
	if notRunning(p.Code) {
		code, p.Detail = connect.CodeUnavailable, gone("", p).Message
	} else if !known {
		code = connect.CodeFailedPrecondition
	}
	return rpcError(code, p.Detail)
}

func rpcError(code connect.Code, message string) *connect.Error {
	return connect.NewError(code, &errs.Error{Message: message})
}
