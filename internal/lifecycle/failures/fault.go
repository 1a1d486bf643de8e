package failures

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/failure"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

var kills = map[process.Cause]string{
	process.CauseTimeout:     "Killed at its timeout",
	process.CauseOutOfMemory: "Killed for memory",
	process.CauseOutOfDisk:   "Killed at the limit on disk",
}

// crashes are the signals that a program gets for its own faults.
var crashes = []string{"SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE"}

// timeoutsCode is what the program timeout exits with.
const timeoutsCode = 124

func killed(text string) fleet.Fault { return fleet.Fault{Kind: fleet.FaultKilled, Text: text} }

// faultOf is zero for a command that has not failed: one that was stopped on purpose, or that complained of nothing.
func faultOf(run fleet.CommandRun, output []process.Chunk, refused fleet.Contacts) fleet.Fault {
	crashed := slices.Contains(crashes, run.Signal())
	switch {
	case len(refused) > 0:
		// Each program words this in its own way, and some still exit with 0.
		return fleet.Fault{Kind: fleet.FaultRefused, Text: "Refused host " + refused[len(refused)-1].Host}
	case run.Running() || !run.Failed():
		return fleet.Fault{}
	case kills[run.Cause] != "":
		return killed(kills[run.Cause])
	case run.NeverStarted():
		return fleet.Fault{Kind: fleet.FaultError, Text: failure.OfException("It did not start", run.Error)}
	case run.State == fleet.CommandLost && !run.Background:
		return killed("Lost with its sandbox")
	case run.SignalledBy != "" || run.State != fleet.CommandExited && !crashed:
		return fleet.Fault{}
	case run.ExitCode == timeoutsCode && strings.Contains(run.Line, "timeout"):
		return killed(kills[process.CauseTimeout])
	}
	switch text := complaintOf(run, output); {
	case text != "":
		return fleet.Fault{Kind: fleet.FaultError, Text: text}
	case crashed:
		return killed("Crashed with " + run.Signal())
	case run.Actor == fleet.ActorSystem:
		return killed(fmt.Sprintf("The profile's setup or service ended with exit code %d", run.ExitCode))
	case len(output) == 0 && run.Printed > 0:
		return fleet.Fault{Kind: fleet.FaultOther, Text: "Failed, and its output is not kept"}
	}
	return fleet.Fault{}
}

// complaintOf reads stored output, whose secrets are masked.
func complaintOf(run fleet.CommandRun, output []process.Chunk) string {
	var streams [process.Streams][]byte
	var result cell.Outcome
	for _, chunk := range output {
		stream := chunk.Stream.Known()
		streams[stream] = append(streams[stream], chunk.Data...)
		if run.Cell != nil {
			_ = result.Add(chunk) // It never fails.
		}
	}
	if result.Error != nil && run.Cell.Language != cell.Bash {
		return failure.OfException(result.Error.Name, result.Error.Value)
	}
	if run.Cell != nil {
		return failure.OfOutput(result.Stdout, result.Stderr)
	}
	return failure.OfOutput(streams[process.Stdout], streams[process.Stderr])
}
