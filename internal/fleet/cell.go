package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits on a session's contexts.
const (
	MaxContexts    = 64
	MaxContextName = 128
)

// CellRequest asks for some code to be run.
type CellRequest struct {
	Code string
	// Language may be empty for a context that exists, and otherwise defaults to Python.
	Language cell.Language
	// Context defaults to the language's own. Unless MustExist is set, it is made on first use.
	Context   process.ContextID
	MustExist bool
	// Env holds for this cell only.
	Env     map[string]string
	Timeout time.Duration
}

// Check refuses a request that is past a limit.
func (r CellRequest) Check() error {
	switch {
	case len(r.Code) > cell.MaxCode:
		return errs.Errorf(errs.CodeTooLarge, "code is %d bytes long; the limit is %d", len(r.Code), cell.MaxCode).
			WithRemedy("Write the data to a file, and read that in the cell.")
	case strings.ContainsRune(r.Code, 0):
		return errs.Invalid("code may not hold a NUL byte")
	}
	return CheckText("context", string(r.Context), MaxContextName)
}

// CellRun is what makes a [CommandRun] a cell, whose code is that command's line. It is a stored format.
type CellRun struct {
	Language cell.Language     `json:"language"`
	Context  process.ContextID `json:"context"`
	// Error is the name of its exception, if it had one.
	Error string `json:"error,omitzero"`
	// StateLost means that the context's earlier variables had gone, or went during the cell.
	StateLost bool `json:"state_lost,omitzero"`
}

// ContextState says whether a context has variables to lose.
type ContextState string

// The states of a context.
const (
	ContextNew  ContextState = ""
	ContextLive ContextState = "live"
	// ContextLost has lost them, and the history says so. Its next caller has yet to be told.
	ContextLost ContextState = "lost"
)

// Context is where cells share their variables. It is a stored format.
type Context struct {
	ID       process.ContextID `json:"id"`
	Language cell.Language     `json:"language"`
	// Dir is where its kernel starts.
	Dir   workspace.Path `json:"dir"`
	State ContextState   `json:"state,omitzero"`
}

// Contexts are a session's, oldest first. They are never changed in place.
type Contexts []Context

// Find returns the context of an id.
func (all Contexts) Find(id process.ContextID) (Context, bool) {
	if i := slices.IndexFunc(all, func(c Context) bool { return c.ID == id }); i >= 0 {
		return all[i], true
	}
	return Context{}, false
}

// With returns the contexts with one added or replaced.
func (all Contexts) With(context Context) Contexts {
	with := slices.Clone(all)
	if i := slices.IndexFunc(all, func(c Context) bool { return c.ID == context.ID }); i >= 0 {
		with[i] = context
		return with
	}
	return append(with, context)
}

// Without returns the contexts but for one.
func (all Contexts) Without(id process.ContextID) Contexts {
	return slices.DeleteFunc(slices.Clone(all), func(c Context) bool { return c.ID == id })
}

// CheckRoom refuses one more context than the limit.
func (all Contexts) CheckRoom() error {
	if len(all) < MaxContexts {
		return nil
	}
	return errs.Errorf(errs.CodeTooLarge, "the session has %d contexts, which is the limit", MaxContexts).
		WithRemedy("Remove one that is no longer needed.")
}

// DefaultContext returns the context of the cells in a language that name none. It has the language's name.
func (s Session) DefaultContext(language cell.Language) Context {
	dir := workspace.Root
	if s.E2B.ID != "" {
		dir = process.Home
	}
	return Context{ID: process.ContextID(language), Language: language, Dir: dir}
}

// AllContexts has Python's and JavaScript's default contexts from the start, as E2B's clients expect.
func (s Session) AllContexts() Contexts {
	all := Contexts{s.DefaultContext(cell.Python), s.DefaultContext(cell.JavaScript)}
	for _, context := range s.Contexts {
		all = all.With(context)
	}
	return all
}

// ContextFor returns the context in which a cell runs, which may be new.
func (s Session) ContextFor(req CellRequest) (Context, error) {
	language := cmp.Or(req.Language, cell.Python)
	id := cmp.Or(req.Context, process.ContextID(language))
	context, found := s.AllContexts().Find(id)
	switch {
	case found && req.Language != "" && req.Language != context.Language:
		return context, errs.Invalid("context %q runs %s, and not %s", id, context.Language, req.Language).
			WithRemedy("Give each language a context of its own.")
	case found:
		return context, nil
	case req.MustExist:
		return context, ContextNotFound(id)
	}
	context = s.DefaultContext(language)
	context.ID = id
	return context, s.Contexts.CheckRoom()
}

// ContextNotFound reports a context that does not exist in a session.
func ContextNotFound(id process.ContextID) *errs.Error {
	return errs.Errorf(errs.CodeNotFound, "Context %.130s not found", id)
}
