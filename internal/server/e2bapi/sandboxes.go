package e2bapi

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
)

func (a *api) sandboxRoutes() {
	one := func(route string, handle func(*server.Request, app.E2BSandbox) error) {
		a.control(route, func(r *server.Request, tenant app.E2B) error {
			found, err := tenant.Sandbox(r.Ctx(), fleet.E2BID(r.Param("id")))
			if err != nil {
				return err
			}
			return handle(r, found)
		})
	}
	a.control("POST /sandboxes", a.create(firstTimeout))
	a.control("POST /v2/sandboxes", a.create(laterTimeout))
	a.control("GET /sandboxes", listRunning)
	a.control("GET /v2/sandboxes", list)
	a.control("GET /sandboxes/metrics", refuseRoute)
	one("GET /sandboxes/:id", func(r *server.Request, found app.E2BSandbox) error { return a.sendSandbox(r, http.StatusOK, found) })
	one("DELETE /sandboxes/:id", kill)
	one("POST /sandboxes/:id/connect", a.connect)
	one("POST /v2/sandboxes/:id/connect", a.connect)
	one("POST /sandboxes/:id/resume", a.resume)
	one("POST /sandboxes/:id/pause", pause)
	one("POST /sandboxes/:id/timeout", setTimeout)
	one("PUT /sandboxes/:id/network", updateNetwork)
	one("POST /sandboxes/:id/fork", a.fork)
	one("POST /sandboxes/:id/snapshots", takeSnapshot)
	one("GET /sandboxes/:id/metrics", metrics)
}

// state is a sandbox's, as its client has left it.
type state string

const (
	running state = "running"
	paused  state = "paused"
)

func stateOf(session fleet.Session) state {
	if session.E2B.Paused {
		return paused
	}
	return running
}

// sandboxJSON serves every answer about a sandbox. A list leaves out the token and the domain.
type sandboxJSON struct {
	ID          fleet.E2BID    `json:"sandboxID"`
	Template    string         `json:"templateID"`
	Alias       string         `json:"alias"`
	ClientID    string         `json:"clientID"`
	EnvdVersion string         `json:"envdVersion"`
	State       state          `json:"state"`
	Started     time.Time      `json:"startedAt"`
	Ends        time.Time      `json:"endAt"`
	Metadata    sandbox.Labels `json:"metadata"`
	Lifecycle   lifecycleJSON  `json:"lifecycle"`
	Network     networkJSON    `json:"network"`
	sizeJSON
	Token auth.Secret `json:"envdAccessToken,omitempty"`
	// TrafficToken is the same token. The code interpreter's clients send only this one on some calls.
	TrafficToken auth.Secret `json:"trafficAccessToken,omitempty"`
	Domain       string      `json:"domain,omitempty"`
}

// sizeJSON has zero for what is not limited, or not known.
type sizeJSON struct {
	CPUs   int   `json:"cpuCount"`
	Memory int64 `json:"memoryMB"`
	Disk   int64 `json:"diskSizeMB"`
}

func sizeOf(shape sandbox.Shape) sizeJSON {
	return sizeJSON{CPUs: int(math.Ceil(shape.CPUs)), Memory: shape.Memory >> 20, Disk: shape.Disk >> 20}
}

func showSandbox(s app.E2BSandbox) (sandboxJSON, error) {
	id, err := s.Caller().E2BID(s.Session)
	shown := sandboxJSON{
		ID: id, Template: s.E2B.Template, Alias: s.E2B.Template, ClientID: "sandboard", EnvdVersion: envdVersion, State: stateOf(s.Session),
		Started: s.E2B.Started.UTC(), Ends: s.E2B.Ends.UTC(), Metadata: s.Labels, Lifecycle: lifecycleJSON{"kill", s.E2B.AutoResume}, sizeJSON: sizeOf(s.Shape()),
		Network: networkOf(s.Session),
	}
	if s.E2B.PauseOnTimeout {
		shown.Lifecycle.OnTimeout = "pause"
	}
	if shown.Metadata == nil {
		shown.Metadata = sandbox.Labels{}
	}
	return shown, err
}

func (a *api) withAccess(r *server.Request, s app.E2BSandbox) (shown sandboxJSON, err error) {
	shown, err = showSandbox(s)
	if err != nil {
		return shown, err
	}
	shown.Domain = a.domainFor(r)
	shown.Token, err = s.AccessToken(r.Ctx())
	shown.TrafficToken = shown.Token
	return shown, err
}

func (a *api) sendSandbox(r *server.Request, status int, s app.E2BSandbox) error {
	shown, err := a.withAccess(r, s)
	if err != nil {
		return err
	}
	return r.JSON(status, shown)
}

func done(r *server.Request, err error) error {
	if err != nil {
		return err
	}
	return r.NoContent(http.StatusNoContent)
}

func kill(r *server.Request, found app.E2BSandbox) error { return done(r, found.Kill(r.Ctx())) }

func pause(r *server.Request, found app.E2BSandbox) error {
	body, err := readBody[struct {
		Memory *bool `json:"memory"`
	}](r)
	if err != nil {
		return err
	}
	changed, err := found.Pause(r.Ctx(), memoryOf(body.Memory))
	if err == nil && !changed {
		return errs.Errorf(errs.CodeConflict, "the sandbox is paused already")
	}
	return done(r, err)
}

func setTimeout(r *server.Request, found app.E2BSandbox) error {
	body, err := readBody[struct {
		Timeout seconds `json:"timeout"`
	}](r)
	if err != nil {
		return err
	} else if body.Timeout == nil {
		return errs.Invalid("timeout is required")
	}
	return done(r, found.SetTimeout(r.Ctx(), timeoutOf(body.Timeout, 0)))
}

type metricJSON struct {
	Time       time.Time `json:"timestamp"`
	Unix       int64     `json:"timestampUnix"`
	CPUs       int       `json:"cpuCount"`
	CPUPercent float64   `json:"cpuUsedPct"`
	Memory     int64     `json:"memUsed"`
	MemoryAll  int64     `json:"memTotal"`
	// Cache is not measured, and some clients insist on it.
	Cache   int64 `json:"memCache"`
	Disk    int64 `json:"diskUsed"`
	DiskAll int64 `json:"diskTotal"`
}

func metrics(r *server.Request, found app.E2BSandbox) error {
	start, startErr := strconv.ParseInt(cmp.Or(r.QueryParam("start"), "0"), 10, 64)
	end, endErr := strconv.ParseInt(cmp.Or(r.QueryParam("end"), strconv.Itoa(math.MaxInt64)), 10, 64)
	if startErr != nil || endErr != nil {
		return errs.Invalid("start and end must be Unix times, in seconds")
	}
	usage, err := found.Usage(r.Ctx())
	if err != nil {
		return err
	}
	shape, all := sandbox.Shape{Memory: usage.MemoryLimit, CPUs: usage.CPUs}.Over(found.Shape()), []metricJSON{}
	for _, reading := range usage.History {
		if at := reading.Time.Unix(); start <= at && at <= end {
			all = append(all, metricJSON{
				Time: reading.Time.UTC(), Unix: at, CPUs: sizeOf(shape).CPUs, CPUPercent: reading.CPUPercent / cmp.Or(shape.CPUs, 1),
				Memory: reading.Memory, MemoryAll: shape.Memory, Disk: reading.Disk, DiskAll: usage.DiskLimit,
			})
		}
	}
	return r.JSON(http.StatusOK, all)
}
