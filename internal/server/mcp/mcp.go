// Package mcp serves the Model Context Protocol: an agent's tools in one session, and
// support's read-only tools. Package app decides what each caller may do.
package mcp

import (
	"context"
	"errors"
	"net/http"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

// Register adds both endpoints to a server.
func Register(s *server.Server) {
	agent := server.Route{Method: http.MethodPost, Path: "/api/v1/tenants/:tenant/sessions/:id/mcp", Right: auth.Work, Session: true}
	s.Handle(agent, serve(s, newToolbox(s, agentInstructions, agentTools)))
	support := server.Route{Method: http.MethodPost, Path: "/api/v1/mcp", Right: auth.See}
	s.Handle(support, serve(s, newToolbox(s, supportInstructions, supportTools)))
}

// toolbox is one endpoint's tools.
type toolbox struct {
	*sdk.Server
	host *server.Server
}

func newToolbox(s *server.Server, instructions string, fill func(toolbox)) toolbox {
	identity := &sdk.Implementation{Name: "sandboard", Version: s.Site.Version}
	options := &sdk.ServerOptions{Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}}
	box := toolbox{sdk.NewServer(identity, options), s}
	fill(box)
	return box
}

// call is who asks. It is copied from the request, whose memory the router reuses.
type call struct {
	caller app.Caller
	// session is the endpoint's, or the one that a tool of support's has named.
	session app.Session
	key     fleet.SessionKey
	site    server.Site
	// request ends when the client hangs up, is revoked, or the server stops.
	request context.Context
}

type callKey struct{}

func serve(s *server.Server, box toolbox) server.Handler {
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return box.Server }, &sdk.StreamableHTTPOptions{
		// With no state, any replica can answer any call.
		Stateless:    true,
		JSONResponse: true,
		// It would refuse every request from a proxy on this machine. A page that rebinds its name has no credential.
		DisableLocalhostProtection: true,
	})
	return func(r *server.Request) error {
		watched, release := r.Caller.Watch(r.Ctx())
		defer release()
		ctx, done := s.UntilClosing(watched)
		defer done()
		asking := call{caller: r.Caller, session: r.Session, key: r.Session.Key(), site: r.Site, request: ctx}
		handler.ServeHTTP(r.Response(), r.Request().WithContext(context.WithValue(r.Ctx(), callKey{}, asking)))
		return nil
	}
}

// add registers a tool. Its error goes to the model, in the words that the API would use.
func add[In any](box toolbox, tool sdk.Tool, run func(context.Context, *call, In) (reply, error)) {
	sdk.AddTool(box.Server, &tool, func(ctx context.Context, _ *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		c := ctx.Value(callKey{}).(call)
		var out reply
		err := server.Recover(func() (err error) {
			out, err = run(c.request, &c, in)
			return err
		})
		if err == nil {
			return out.result(), nil, nil
		}
		c.caller.Audit().RecordRefusal(c.request, app.Attempt{What: "MCP tool " + tool.Name, Session: c.key}, err)
		problem := server.ProblemOf(err)
		if problem.Code == errs.CodeInternal && c.request.Err() == nil {
			box.host.Logger().Error("run an MCP tool", "tool", tool.Name, "error", errs.ForLog(err))
		}
		return nil, nil, errors.New(string(problem.Code) + ": " + problem.Detail)
	})
}
