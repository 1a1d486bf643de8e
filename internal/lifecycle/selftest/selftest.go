package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Deployment labels a check's sandbox, so that no installation adopts it meanwhile.
const Deployment fleet.Deployment = "sandboard-check"

const (
	checkFile     = workspace.Root + "/check.txt"
	checkListWait = 10 * time.Second
)

// Checks tries providers out.
type Checks struct {
	settings *settings.Current
	jobs     *background.Runner

	scans *lifecycle.Scans
}

// New returns the Checks of an engine.
func New(core *lifecycle.Core) *Checks {
	return &Checks{
		settings: core.Settings,
		jobs:     core.Jobs,
		scans:    core.Scans,
	}
}

// Run runs [Run] on a configured provider, and records that it did.
func (c *Checks) Run(ctx context.Context, name sandbox.ProviderName, actor fleet.Actor) ([]fleet.CheckStep, error) {
	prov := c.settings.Configured(name)
	if prov == nil {
		return nil, errs.Errorf(errs.CodeNotFound, "provider %q is not configured", name)
	}
	var steps []fleet.CheckStep
	err := c.jobs.Detached(ctx, func(ctx context.Context) error {
		steps = Run(ctx, prov.NamedProvider)
		detail := "every step passed"
		var failure error
		for _, step := range steps {
			if step.Result == fleet.ResultFailed {
				detail = step.Name + " failed"
				failure = fmt.Errorf("check: %s: %s", detail, step.Cause)
				break
			}
		}
		return c.scans.RecordCheck(ctx, name, detail, failure, actor)
	})
	if err != nil {
		return nil, err
	}
	return steps, nil
}

// Run takes one new sandbox through its whole life, and reports each step.
func Run(ctx context.Context, named sandbox.NamedProvider) []fleet.CheckStep {
	prov, err := settings.NewProvider(named)
	if err != nil {
		return []fleet.CheckStep{{
			Name:   "reconnect",
			Result: fleet.ResultFailed,
			Cause:  err.Error(),
			Remedy: "Use another provider.",
		}}
	}
	t := &selfTest{provider: prov, key: fleet.SessionKey{Tenant: "check", ID: ident.New[fleet.SessionID]("")}}
	var noList, noPause string
	if prov.Lister == nil {
		noList = "The provider cannot list by labels, so lost sandboxes cannot be recovered."
	}
	if prov.Pauser == nil {
		noPause = "The provider cannot pause."
	}
	t.step(ctx, "create", "", t.create, "Check the provider's address, key, and template or image.")
	t.step(ctx, "write", "", t.write, "Check that the sandbox's user may write to /workspace.")
	t.step(ctx, "list by labels", noList, t.list, "Check that the provider keeps labels, and that the key may list.")
	t.step(ctx, "reconnect", "", t.reconnect, "Check the route to the sandbox, such as gateway_url and domain.")
	t.step(ctx, "exec", "", t.exec, "Check that the image has /bin/sh and cat.")
	t.step(ctx, "limits", "", t.limits, "Check that the kernel or the runtime enforces limits on memory.")
	t.step(ctx, "pause", noPause, t.pause, "Check that pausing is enabled at the provider, or set pause_after to 0s.")
	t.step(ctx, "resume", noPause, t.resume, "Check the provider's capacity and its logs.")
	// Even a check that is interrupted must not leave its sandbox behind.
	t.step(context.WithoutCancel(ctx), "delete", "", t.delete, fmt.Sprintf("Delete sandbox %s at the provider.", t.id))
	return t.steps
}

// selfTest is one run of a check.
type selfTest struct {
	provider *settings.Provider
	key      fleet.SessionKey
	id       sandbox.ID
	steps    []fleet.CheckStep
	// found is what the present step has to say beside its success.
	found string
}

// step runs fn and records its result. A skip that is not empty says why the step is left out.
func (t *selfTest) step(ctx context.Context, name, skip string, fn func(context.Context) error, remedy string) {
	if len(t.steps) > 0 && t.id == "" {
		skip = "There is no sandbox to try it on."
	}
	if skip != "" {
		t.steps = append(t.steps, fleet.CheckStep{Name: name, Result: fleet.ResultSkipped, Cause: skip})
		return
	}
	limit := settings.ChangeTimeout
	if t.id == "" {
		limit = settings.CreateTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	err := fn(ctx)
	step := fleet.CheckStep{Name: name, Took: time.Since(began), Result: fleet.ResultDone, Cause: t.found}
	t.found = ""
	if err != nil {
		step.Result = fleet.ResultFailed
		step.Cause = err.Error()
		step.Remedy = cmp.Or(errs.RemedyOf(err), remedy)
	}
	t.steps = append(t.steps, step)
}

func (t *selfTest) create(ctx context.Context) error {
	labels := Deployment.Labels(fleet.Session{Key: t.key}, ident.New[fleet.Attempt](""))
	remote, err := t.provider.Provider.Create(ctx, sandbox.CreateRequest{Labels: labels})
	if err == nil {
		t.id = remote.ID
	}
	return err
}

func (t *selfTest) write(ctx context.Context) error {
	_, err := t.provider.Provider.Workspace(t.id).Write(ctx, checkFile, strings.NewReader(string(t.key.ID)))
	return err
}

func (t *selfTest) list(ctx context.Context) error {
	pace := background.Pace{First: 250 * time.Millisecond, Patience: checkListWait}
	err := background.Until(ctx, pace, func() (bool, error) {
		found := false
		err := t.provider.List(ctx, Deployment.Digest(t.key), func(remote sandbox.Remote) {
			owner, _ := Deployment.Owner(remote.Labels)
			isOurs := remote.ID == t.id && owner == t.key
			found = found || isOurs
		})
		if found {
			return true, nil
		}
		return false, err
	})
	if errors.Is(err, background.ErrOutOfPatience) {
		return fmt.Errorf("the new sandbox was not listed with its labels within %s", checkListWait)
	}
	return err
}

func (t *selfTest) reconnect(ctx context.Context) error {
	if err := t.expect(ctx, sandbox.StateRunning); err != nil {
		return err
	}
	file, err := t.provider.Provider.Workspace(t.id).Open(ctx, checkFile)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := file.Read(ctx, 0, ident.MaxLength)
	if err != nil {
		return err
	}
	defer content.Close()
	got, err := io.ReadAll(content)
	if err == nil && string(got) != string(t.key.ID) {
		return errors.New("the file that was written reads back differently")
	}
	return err
}

func (t *selfTest) exec(ctx context.Context) error {
	if err := t.provider.CanHost(); err != nil {
		return err
	}
	command := sandbox.Command{Line: "cat check.txt", Timeout: settings.CallTimeout}
	result, err := sandbox.Run(ctx, t.provider.Hosts.Host(t.id), command)
	if err == nil && (result.ExitCode != 0 || string(result.Stdout) != string(t.key.ID)) {
		return fmt.Errorf("cat did not print the file: exit code %d, %.200q", result.ExitCode, result.Stderr)
	}
	return err
}

// limits asks inside the sandbox, since an engine whose kernel cannot limit memory only warns of that.
func (t *selfTest) limits(ctx context.Context) error {
	if err := t.provider.CanHost(); err != nil {
		return err
	}
	inside, err := t.provider.Hosts.Host(t.id).Resources(ctx, true)
	if asked := t.provider.Caps.Shape.Memory; err == nil && asked > 0 && inside.MemoryLimit > asked {
		return fmt.Errorf("the sandbox may use %s of memory, and not the %s that is set", humanize.IBytes(uint64(inside.MemoryLimit)), humanize.IBytes(uint64(asked)))
	}
	t.found = t.provider.Caps.Limits
	return err
}

func (t *selfTest) pause(ctx context.Context) error {
	if err := t.provider.Pauser.Pause(ctx, t.id); err != nil {
		return err
	}
	return t.expect(ctx, sandbox.StatePaused)
}

func (t *selfTest) resume(ctx context.Context) error {
	if err := t.provider.Pauser.Resume(ctx, t.id); err != nil {
		return err
	}
	return t.reconnect(ctx)
}

func (t *selfTest) delete(ctx context.Context) error {
	if err := t.provider.Provider.Delete(ctx, t.id); err != nil {
		return err
	}
	return t.expect(ctx, sandbox.StateGone)
}

func (t *selfTest) expect(ctx context.Context, want sandbox.State) error {
	remote, err := t.provider.Get(ctx, t.id)
	if err == nil && remote.State != want {
		return fmt.Errorf("the provider says that the sandbox is %s, not %s", remote.State, want)
	}
	return err
}
