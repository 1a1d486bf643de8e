package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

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

// New returns the checks of a core's providers.
func New(core *lifecycle.Core) *Checks {
	return &Checks{
		settings: core.Settings,
		jobs:     core.Jobs,
		scans:    core.Scans,
	}
}

// Run runs [Run] on a configured provider, and records that it did.
func (s *Checks) Run(ctx context.Context, name sandbox.ProviderName, actor fleet.Actor) ([]fleet.CheckStep, error) {
	prov := s.settings.Configured(name)
	if prov == nil {
		return nil, errs.Errorf(errs.CodeNotFound, "provider %q is not configured", name)
	}
	var steps []fleet.CheckStep
	err := s.jobs.Detached(ctx, func(ctx context.Context) error {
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
		return s.scans.RecordCheck(ctx, name, detail, failure, actor)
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
	p := &selfTest{provider: prov, key: fleet.SessionKey{Tenant: "check", ID: ident.New[fleet.SessionID]("")}}
	var noList, noPause string
	if prov.Lister == nil {
		noList = "The provider cannot list by labels, so lost sandboxes cannot be recovered."
	}
	if prov.Pauser == nil {
		noPause = "The provider cannot pause."
	}
	p.step(ctx, "create", "", p.create, "Check the provider's address, key, and template or image.")
	p.step(ctx, "write", "", p.write, "Check that the sandbox's user may write to /workspace.")
	p.step(ctx, "list by labels", noList, p.list, "Check that the provider keeps labels, and that the key may list.")
	p.step(ctx, "reconnect", "", p.reconnect, "Check the route to the sandbox, such as gateway_url and domain.")
	p.step(ctx, "exec", "", p.exec, "Check that the image has /bin/sh and cat.")
	p.step(ctx, "pause", noPause, p.pause, "Check that pausing is enabled at the provider, or set pause_after to 0s.")
	p.step(ctx, "resume", noPause, p.resume, "Check the provider's capacity and its logs.")
	// Even a check that is interrupted must not leave its sandbox behind.
	p.step(context.WithoutCancel(ctx), "delete", "", p.delete, fmt.Sprintf("Delete sandbox %s at the provider.", p.id))
	return p.steps
}

// selfTest is one run of a check.
type selfTest struct {
	provider *settings.Provider
	key      fleet.SessionKey
	id       sandbox.ID
	steps    []fleet.CheckStep
}

func (p *selfTest) step(ctx context.Context, name, skip string, fn func(context.Context) error, remedy string) {
	if len(p.steps) > 0 && p.id == "" {
		skip = "There is no sandbox to try it on."
	}
	if skip != "" {
		p.steps = append(p.steps, fleet.CheckStep{Name: name, Result: fleet.ResultSkipped, Cause: skip})
		return
	}
	limit := settings.ChangeTimeout
	if p.id == "" {
		limit = settings.CreateTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	err := fn(ctx)
	step := fleet.CheckStep{Name: name, Took: time.Since(began), Result: fleet.ResultDone}
	if err != nil {
		step.Result = fleet.ResultFailed
		step.Cause = err.Error()
		step.Remedy = cmp.Or(errs.RemedyOf(err), remedy)
	}
	p.steps = append(p.steps, step)
}

func (p *selfTest) create(ctx context.Context) error {
	labels := Deployment.Labels(fleet.Session{Key: p.key}, ident.New[fleet.Attempt](""))
	remote, err := p.provider.Provider.Create(ctx, sandbox.CreateRequest{Labels: labels})
	if err == nil {
		p.id = remote.ID
	}
	return err
}

func (p *selfTest) write(ctx context.Context) error {
	_, err := p.provider.Provider.Workspace(p.id).Write(ctx, checkFile, strings.NewReader(string(p.key.ID)))
	return err
}

func (p *selfTest) list(ctx context.Context) error {
	pace := background.Pace{First: 250 * time.Millisecond, Patience: checkListWait}
	err := background.Until(ctx, pace, func() (bool, error) {
		found := false
		err := p.provider.List(ctx, Deployment.Digest(p.key), func(remote sandbox.Remote) {
			owner, _ := Deployment.Owner(remote.Labels)
			found = found || remote.ID == p.id && owner == p.key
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

func (p *selfTest) reconnect(ctx context.Context) error {
	if err := p.expect(ctx, sandbox.StateRunning); err != nil {
		return err
	}
	file, err := p.provider.Provider.Workspace(p.id).Open(ctx, checkFile)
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
	if err == nil && string(got) != string(p.key.ID) {
		return errors.New("the file that was written reads back differently")
	}
	return err
}

func (p *selfTest) exec(ctx context.Context) error {
	if err := p.provider.CanHost(); err != nil {
		return err
	}
	command := sandbox.Command{Line: "cat check.txt", Timeout: settings.CallTimeout}
	result, err := sandbox.Run(ctx, p.provider.Hosts.Host(p.id), command)
	if err == nil && (result.ExitCode != 0 || string(result.Stdout) != string(p.key.ID)) {
		return fmt.Errorf("cat did not print the file: exit code %d, %.200q", result.ExitCode, result.Stderr)
	}
	return err
}

func (p *selfTest) pause(ctx context.Context) error {
	if err := p.provider.Pauser.Pause(ctx, p.id); err != nil {
		return err
	}
	return p.expect(ctx, sandbox.StatePaused)
}

func (p *selfTest) resume(ctx context.Context) error {
	if err := p.provider.Pauser.Resume(ctx, p.id); err != nil {
		return err
	}
	return p.reconnect(ctx)
}

func (p *selfTest) delete(ctx context.Context) error {
	if err := p.provider.Provider.Delete(ctx, p.id); err != nil {
		return err
	}
	return p.expect(ctx, sandbox.StateGone)
}

func (p *selfTest) expect(ctx context.Context, want sandbox.State) error {
	remote, err := p.provider.Get(ctx, p.id)
	if err == nil && remote.State != want {
		return fmt.Errorf("the provider says that the sandbox is %s, not %s", remote.State, want)
	}
	return err
}
