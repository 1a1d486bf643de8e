package process

import "fmt"

// InterpreterPort is where an image's own server for cells listens, and where E2B's clients send theirs.
const InterpreterPort = 49999

// CellShell is a cell's [Spec.Shell]. No such program exists, so a guest that knows no cells refuses it.
const CellShell = "a guest that runs cells"

// CellBegun is the type of the first line of a cell's [Results].
const CellBegun = "number_of_executions"

// ContextRestarting is the error by which E2B's clients know a cell whose context was restarted.
const ContextRestarting = "ContextRestarting"

// UnknownLanguage says why a language with no kernel is refused.
func UnknownLanguage(name string) string {
	return fmt.Sprintf("cells in %s are not supported: only python, javascript, typescript and bash are, "+
		"unless the image runs a server of its own on port %d", name, InterpreterPort)
}

// ContextID names a context within its session. A context's cells run in turn, in one kernel.
type ContextID string

// Cell is code for a context's kernel. The kernel starts with the folder and the env of its first cell's [Spec].
type Cell struct {
	Context  ContextID
	Language string
	// Kernel is zero for a language that only a server on [InterpreterPort] can run.
	Kernel Kernel
	// Request is the line that the kernel is sent. It is a [CellRequest], except for a shell.
	Request []byte
	// HadState means that cells have run in the context, so that a new kernel is news.
	HadState bool `json:",omitzero"`
}

// Kernel is a program that runs cells. It reads Source on descriptor 5 and requests on 3, and answers on 4.
type Kernel struct {
	// Programs are tried in turn.
	Programs []string
	Args     []string
	Source   string
}

// CellRequest is also the body that a server on [InterpreterPort] takes.
type CellRequest struct {
	Code     string            `json:"code"`
	Language string            `json:"language,omitempty"`
	Context  string            `json:"context_id,omitempty"`
	Env      map[string]string `json:"env_vars"`
}

// CellEnd is what became of a cell's context.
type CellEnd struct {
	// Ran is false for a cell that was stopped while it waited for its turn.
	Ran bool `json:",omitzero"`
	// FoundLost means that the context's variables had gone before the cell, and KernelEnded that they went during it.
	FoundLost   bool `json:",omitzero"`
	KernelEnded bool `json:",omitzero"`
	// Error is the name of its exception, if it had one.
	Error string `json:",omitempty"`
}
