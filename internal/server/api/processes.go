package api

import (
	"strings"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/server"
)

// ProcessJSON is one of a sandbox's processes.
type ProcessJSON struct {
	PID        int        `json:"pid"`
	Started    int64      `json:"start_ticks" doc:"Tells it from a later process with the same pid."`
	Command    string     `json:"command" doc:"Empty for a viewer."`
	Memory     int64      `json:"memory_bytes"`
	CPUPercent float64    `json:"cpu_percent" doc:"100 is one busy core. Zero until it has been measured twice."`
	Origin     process.ID `json:"command_id,omitempty" doc:"The command that started it, if that is known."`
	Leftover   bool       `json:"leftover" doc:"It has outlived its command, and can be signalled."`
}

func processJSONOf(p process.Info) ProcessJSON {
	return ProcessJSON{
		PID:        p.PID,
		Started:    p.Started,
		Command:    p.Command,
		Memory:     p.Memory,
		CPUPercent: p.CPUPercent,
		Origin:     p.Origin,
		Leftover:   p.Leftover,
	}
}

func listLeftovers(r *server.Request, in *CommandParams) (listJSON[ProcessJSON], error) {
	command, err := r.Session.Command(r.Ctx(), in.Command)
	if err != nil {
		return listJSON[ProcessJSON]{}, err
	}
	left, err := command.Leftovers(r.Ctx())
	return listOf(db.Page[process.Info]{Items: left}, processJSONOf), err
}

// SignalJSON is what a command and a process are signalled with.
type SignalJSON struct {
	Signal string `json:"signal,omitempty" doc:"INT, TERM or KILL. Leave it out to stop: TERM, and KILL after 5 s."`
	Reason string `json:"reason,omitempty" doc:"Required of the support role."`
}

func (in SignalJSON) signal() process.Signal {
	name := strings.ToUpper(in.Signal)
	if bare := strings.TrimPrefix(name, "SIG"); bare != "" {
		name = bare
	}
	return process.Signal(name)
}

type processSignalJSON struct {
	SignalJSON
	Started int64 `json:"start_ticks,omitempty" doc:"As it was listed. A later process with that pid is then not found."`
}

func signalProcess(r *server.Request, in *struct {
	SessionParams
	PID  int `path:"pid" minimum:"1"`
	Body processSignalJSON
}) error {
	which := process.Identity{PID: in.PID, Started: in.Body.Started}
	return r.Session.SignalProcess(r.Ctx(), which, in.Body.signal(), in.Body.Reason)
}
