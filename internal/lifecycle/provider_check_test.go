package lifecycle_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
)

func (f *fixture) check() (summary string, steps []fleet.CheckStep) {
	steps, err := f.core.Checks.Run(f.Context(), "cloud", byAdmin.Actor)
	f.ok(err)
	var results []string
	for _, step := range steps {
		results = append(results, fmt.Sprintf("%s %s", step.Name, step.Result))
	}
	return strings.Join(results, ", "), steps
}

func TestCheckGoesOnPastAFailureAndLeavesNoSandbox(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.faults.Before(pt.OpExec, pt.Fail(errDown))
		summary, steps := f.check()
		equal(f, "steps", summary, "create done, write done, list by labels done, reconnect done, exec failed, limits done, pause done, resume done, delete done")
		equal(f, "cause", steps[4].Cause, errDown.Error())
		f.says(steps[4].Remedy, "/bin/sh")
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 0)
		equal(f, "history", f.event(fleet.SessionKey{}, fleet.EventProviderChecked).Detail, "exec failed")
	})
}

func TestCheckSkipsTheRestWhenCreateFails(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.faults.Before(pt.OpCreate, pt.Fail(errDown))
		summary, _ := f.check()
		equal(f, "skipped steps", strings.Count(summary, "skipped"), 8)
		equal(f, "calls", f.faults.Calls(pt.AnyOp), 1)
	})
}
