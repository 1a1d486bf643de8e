package e2bapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
)

// The timeouts of a request that gives none, on the first routes and on the later ones.
const firstTimeout, laterTimeout = 15 * time.Second, 5 * time.Minute

const maxForks = 20

type createJSON struct {
	Template  string            `json:"templateID"`
	Timeout   seconds           `json:"timeout"`
	Metadata  sandbox.Labels    `json:"metadata"`
	Env       map[string]string `json:"envVars"`
	Internet  *bool             `json:"allow_internet_access"`
	AutoPause bool              `json:"autoPause"`
	Resume    struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	// Lifecycle is how some clients say the last two.
	Lifecycle lifecycleJSON `json:"lifecycle"`
	// Secure makes no difference: every sandbox needs its token.
	Secure bool `json:"secure"`

	Memory  *bool                      `json:"autoPauseMemory"`
	Network *networkJSON               `json:"network"`
	Volumes []json.RawMessage          `json:"volumeMounts"`
	MCP     map[string]json.RawMessage `json:"mcp"`
	IAM     map[string]json.RawMessage `json:"iam"`
}

type lifecycleJSON struct {
	OnTimeout  string `json:"onTimeout"`
	AutoResume bool   `json:"autoResume"`
}

// isFalse tells a setting that is turned off from one that is left out.
func isFalse(setting *bool) bool { return setting != nil && !*setting }

func memoryOf(kept *bool) fleet.PauseMemory {
	if isFalse(kept) {
		return fleet.MemoryDropped
	}
	return fleet.MemoryKept
}

func (c createJSON) check() error {
	switch {
	case len(c.Volumes) > 0:
		return refuseField("volumeMounts", "there are no volumes")
	case c.MCP != nil:
		return refuseField("mcp", "there is no MCP gateway")
	case len(c.IAM) > 0:
		return refuseField("iam", "there are no workload tokens")
	case !slices.Contains([]string{"", "kill", "pause"}, c.Lifecycle.OnTimeout):
		return errs.Invalid("lifecycle.onTimeout must be kill or pause")
	case c.Timeout != nil && *c.Timeout == 0:
		return errs.Invalid("timeout must be more than 0")
	}
	return nil
}

func (a *api) create(usualTimeout time.Duration) func(*server.Request, app.E2B) error {
	return func(r *server.Request, tenant app.E2B) error {
		body, err := readBody[createJSON](r)
		if err := cmp.Or(err, body.check()); err != nil {
			return err
		}
		req := fleet.E2BRequest{
			Template: cmp.Or(body.Template, string(fleet.BaseProfile)), Metadata: body.Metadata, Env: body.Env,
			Timeout: timeoutOf(body.Timeout, usualTimeout),
			E2BLifecycle: fleet.E2BLifecycle{
				PauseOnTimeout: body.AutoPause || body.Lifecycle.OnTimeout == "pause",
				TimeoutMemory:  memoryOf(body.Memory),
				AutoResume:     body.Resume.Enabled || body.Lifecycle.AutoResume,
			},
		}
		if err := body.Network.applyTo(&req, body.Internet); err != nil {
			return err
		}
		made, err := tenant.Create(r.Ctx(), req, r.Request().Header.Get("Idempotency-Key"))
		if errs.CodeOf(err) == errs.CodeSessionEnded { // As a 404, it would pass for a missing template.
			return errs.Errorf(errs.CodeConflict, "%w", err).WithRemedy(errs.RemedyOf(err))
		} else if err != nil {
			return err
		}
		return a.sendSandbox(r, http.StatusCreated, made)
	}
}

func (a *api) connect(r *server.Request, found app.E2BSandbox) error {
	body, err := readBody[struct {
		Timeout seconds `json:"timeout"`
		Memory  *bool   `json:"memory"`
	}](r)
	if err != nil {
		return err
	}
	running, err := found.Connect(r.Ctx(), timeoutOf(body.Timeout, laterTimeout), memoryOf(body.Memory))
	if err != nil {
		return err
	} else if found.E2B.Paused {
		return a.sendSandbox(r, http.StatusCreated, running)
	}
	return a.sendSandbox(r, http.StatusOK, running)
}

// resume is the connect of older clients.
func (a *api) resume(r *server.Request, found app.E2BSandbox) error {
	if !found.E2B.Paused {
		return errs.Errorf(errs.CodeConflict, "the sandbox is running already")
	}
	return a.connect(r, found)
}

type forkJSON struct {
	Sandbox *sandboxJSON `json:"sandbox,omitempty"`
	Error   *errorJSON   `json:"error,omitempty"`
}

func (a *api) fork(r *server.Request, found app.E2BSandbox) error {
	body, err := readBody[struct {
		Timeout seconds `json:"timeout"`
		Count   *int    `json:"count"`
	}](r)
	count := *cmp.Or(body.Count, new(1))
	if err != nil {
		return err
	} else if count < 1 || count > maxForks {
		return errs.Invalid("count must be between 1 and %d", maxForks)
	}
	forks, err := found.Fork(r.Ctx(), count, timeoutOf(body.Timeout, laterTimeout))
	if err != nil {
		return err
	}
	results := make([]forkJSON, len(forks))
	for i, fork := range forks {
		var shown sandboxJSON
		if fork.Err == nil {
			shown, fork.Err = a.withAccess(r, fork.Sandbox)
		}
		if results[i].Sandbox = &shown; fork.Err != nil {
			r.LogError(fork.Err)
			results[i] = forkJSON{Error: new(errorOf(server.ProblemOf(fork.Err)))}
		}
	}
	return r.JSON(http.StatusCreated, results)
}
