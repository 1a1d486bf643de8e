package e2bapi

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
)

// The code interpreter's clients call a port of the sandbox. Those calls get a prefix here, so that
// their paths are apart from the rest of the protocol, and only a sandbox's token opens them.
const interpreterPrefix = "/interpreter"

// cellKeepalive is how long a cell's answer may be silent.
const cellKeepalive = 5 * time.Second

// serveInterpreter answers every call to that port. None is passed on unseen, since any may run code.
func (a *api) serveInterpreter(w http.ResponseWriter, r *http.Request) {
	prefixed := r.Clone(r.Context())
	prefixed.URL.Path = interpreterPrefix + r.URL.Path
	prefixed.URL.RawPath = ""
	a.server.ServeHTTP(w, prefixed)
}

func isInterpreter(r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path, interpreterPrefix+"/")
}

func (a *api) interpreterRoutes() {
	handle := func(route string, handle func(*server.Request, app.Session) error) {
		method, path, _ := strings.Cut(route, " ")
		a.envd(method+" "+interpreterPrefix+path, func(r *server.Request, running app.RunningSandbox) error {
			return handle(r, running.Session())
		})
	}
	handle("GET /health", func(r *server.Request, _ app.Session) error { return r.JSON(http.StatusOK, "OK") })
	handle("POST /execute", a.execute)
	handle("GET /contexts", listContexts)
	handle("POST /contexts", createContext)
	handle("POST /contexts/:context/restart", func(r *server.Request, session app.Session) error {
		return answerOK(r, session.RestartContext(r.Ctx(), process.ContextID(r.Param("context"))))
	})
	handle("DELETE /contexts/:context", func(r *server.Request, session app.Session) error {
		return answerOK(r, session.RemoveContext(r.Ctx(), process.ContextID(r.Param("context"))))
	})
	for _, method := range methods {
		handle(method+" /*", func(r *server.Request, _ app.Session) error {
			return errs.Invalid("the code interpreter has no such call")
		})
	}
}

// tokenOf takes either of the headers in which the interpreter's clients send a sandbox's token.
func tokenOf(r *http.Request) auth.Secret {
	return auth.Secret(cmp.Or(r.Header.Get("X-Access-Token"), r.Header.Get(trafficTokenHeader)))
}

const trafficTokenHeader = "E2b-Traffic-Access-Token" //nolint:gosec // It is a header's name.

func answerOK(r *server.Request, err error) error {
	if err != nil {
		return err
	}
	return r.NoContent(http.StatusOK)
}

// readLeniently passes over unknown fields, as E2B's own server does.
func readLeniently[T any](r *server.Request) (body T, err error) {
	// JSON can make a character six times as long.
	limited := http.MaxBytesReader(r.Response(), r.Request().Body, 8*cell.MaxCode)
	err = json.NewDecoder(limited).Decode(&body)
	return body, explainBody(err)
}

type contextJSON struct {
	ID       process.ContextID `json:"id"`
	Language cell.Language     `json:"language"`
	Dir      workspace.Path    `json:"cwd"`
}

func showContext(c fleet.Context) contextJSON {
	return contextJSON{ID: c.ID, Language: c.Language, Dir: c.Dir}
}

func listContexts(r *server.Request, session app.Session) error {
	all, err := session.Contexts(r.Ctx())
	if err != nil {
		return err
	}
	shown := make([]contextJSON, len(all))
	for i, c := range all {
		shown[i] = showContext(c)
	}
	return r.JSON(http.StatusOK, shown)
}

func createContext(r *server.Request, session app.Session) error {
	body, err := readLeniently[struct {
		Language string `json:"language"`
		Dir      string `json:"cwd"`
	}](r)
	language, badLanguage := cell.ParseLanguage(body.Language)
	dir, badDir := absolute(body.Dir)
	if err := cmp.Or(err, badLanguage, badDir); err != nil {
		return err
	}
	made, err := session.CreateContext(r.Ctx(), cmp.Or(language, cell.Python), workspace.Path(dir))
	if err != nil {
		return err
	}
	return r.JSON(http.StatusOK, showContext(made))
}

func (a *api) execute(r *server.Request, session app.Session) error {
	body, err := readLeniently[process.CellRequest](r)
	language, badLanguage := cell.ParseLanguage(body.Language)
	if err := cmp.Or(err, badLanguage); err != nil {
		return err
	}
	if body.Context != "" && language != "" {
		return errs.Invalid("Only one of context_id or language can be provided")
	}
	ctx, stop := a.server.UntilClosing(r.Ctx())
	defer stop()
	lines := newCellLines(r, a.server.Now)
	defer lines.stop()
	reader := cell.Reader{Visit: lines.add}
	run, _, err := session.RunCell(ctx, fleet.CellRequest{
		Code:      body.Code,
		Language:  language,
		Context:   process.ContextID(body.Context),
		MustExist: body.Context != "",
		Env:       body.Env,
		Timeout:   sandbox.MaxCommandTimeout,
	}, reader.Add)
	switch {
	case errs.CodeOf(err) == errs.CodeFileNotFound:
		return errs.Invalid("the context's cwd does not exist")
	case err != nil && !lines.stop():
		return err
	case err != nil || run.Cause == process.CauseRemoved:
		return cutOff(ctx, r, lines, err)
	}
	return lines.end(nil)
}

// cutOff ends the answer of a cell that has no result. Only a broken connection tells a client that its sandbox was killed.
func cutOff(ctx context.Context, r *server.Request, lines *cellLines, failure error) error {
	if failure == nil || sandboxOf(r).CheckRuns(ctx) != nil {
		panic(http.ErrAbortHandler)
	}
	detail := server.ProblemOf(failure).Detail
	return lines.end(&cell.Error{Name: "UnexpectedEndOfExecution", Value: detail, Traceback: detail})
}
