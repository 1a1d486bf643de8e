package fleet

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
)

// MaxShown bounds what one rewind names as shown.
const MaxShown = 2000

// ErrWouldStop is the cause of a rewind's refusal to stop what it was not allowed to.
var ErrWouldStop = errors.New("the rewind would have to stop something")

// StopID names something that a rewind stops: a command by its id, or a process by its id and its start.
type StopID string

var stopIDForm = regexp.MustCompile(`^[\w@-]{1,64}$`)

func (id StopID) wellFormed() bool { return stopIDForm.MatchString(string(id)) }

// RewindStops is what would undo a rewind, if it went on running.
type RewindStops struct {
	Running []CommandRun
	// Processes are those that have outlived their commands. Each stands for all below it too.
	Processes []process.Writer
}

// Empty reports whether the rewind stops nothing.
func (s RewindStops) Empty() bool { return len(s.Running) == 0 && len(s.Processes) == 0 }

// IDs are for [RewindRequest.Shown].
func (s RewindStops) IDs() []StopID {
	ids := []StopID{}
	for _, run := range s.Running {
		ids = append(ids, StopID(run.ID))
	}
	for _, p := range s.Processes {
		ids = append(ids, stopIDOf(p))
	}
	return ids
}

func stopIDOf(p process.Writer) StopID { return StopID(fmt.Sprintf("%d@%d", p.PID, p.Started)) }

// CheckStops refuses a rewind that would have to stop what it may not.
func (r RewindRequest) CheckStops(stops RewindStops) error {
	// A service comes back by itself, so nobody need allow that.
	stops.Running = slices.DeleteFunc(slices.Clone(stops.Running), func(run CommandRun) bool { return run.ID.IsService() })
	if r.StopCommands {
		return r.checkShown(stops)
	}
	if len(stops.Running) > 0 {
		return wouldStop("a rewind would stop %s in session %s, such as %s",
			english.Plural(len(stops.Running), "running command", ""), stops.Running[0].Session.ID, stops.Running[0].ID).
			WithRemedy("Wait for that to end, or let the rewind stop it with stop_commands.")
	}
	// A process that holds no file can only write anew, which damages nothing that was put back.
	for _, p := range stops.Processes {
		if p.Holds != nil {
			return wouldStop("process %d, which a command left running, has %s open and would undo a rewind", p.PID, p.Holds).
				WithRemedy("Stop it first, or let the rewind stop it with stop_commands.")
		}
	}
	return nil
}

func (r RewindRequest) checkShown(stops RewindStops) error {
	const remedy = "Look at the preview again."
	if r.Shown == nil {
		return nil
	}
	for _, run := range stops.Running {
		if !slices.Contains(r.Shown, StopID(run.ID)) {
			return wouldStop("the rewind would stop command %s, which its preview did not show", run.ID).WithRemedy(remedy)
		}
	}
	for _, p := range stops.Processes {
		// A command that was shown stands for all that it started.
		shownAsCommand := p.Origin != "" && slices.Contains(r.Shown, StopID(p.Origin))
		if !shownAsCommand && !slices.Contains(r.Shown, stopIDOf(p)) {
			return wouldStop("the rewind would stop process %d, which its preview did not show", p.PID).WithRemedy(remedy)
		}
	}
	return nil
}

func wouldStop(format string, args ...any) *errs.Error {
	return errs.Errorf(errs.CodeConflict, format, args...).WithCause(ErrWouldStop)
}
