package e2b_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/selftest"
	"github.com/sandboard/sandboard/internal/providers/e2b"
	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

func retryAfter(value string) http.Header { return http.Header{"Retry-After": {value}} }

func TestCreatesSecurePausingAndNotWaking(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{})
	if got := f.seen(f.create()); got.Token == "" || !got.AutoPause || got.AutoResume || !got.Internet {
		t.Errorf("got %+v", got)
	}
	f = f.with(func(o *e2b.Options) { o.NoInternet, o.Timeout = true, 2*time.Hour })
	if got := f.seen(f.create()); got.Internet || got.EndAt.Sub(got.StartedAt).Round(time.Minute) != 2*time.Hour {
		t.Errorf("got %+v", got)
	}

	cube := newFleet(t, e2btest.Options{Dialect: e2btest.Cube})
	if !cube.provider.Capabilities().ReadsProlong || f.provider.Capabilities().ReadsProlong {
		t.Error("reads prolong a sandbox on CubeSandbox, and only there")
	}
	if got := cube.seen(cube.with(func(o *e2b.Options) { o.Flavor = "" }).create()); !got.AutoPause || got.AutoResume {
		t.Errorf("with the flavor forgotten, got %+v", got)
	}
}

func TestCreateIsSentAgainOnlyWhenCertainlyRefused(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fault      e2btest.Fault
		calls      int
		notCreated bool
	}{
		"lost reply":          {e2btest.Fault{AfterEffect: true}, 1, false},
		"cut reply":           {e2btest.Fault{CutAfter: 10}, 1, false},
		"proxy timeout":       {e2btest.Fault{AfterEffect: true, Status: http.StatusGatewayTimeout}, 1, false},
		"server error":        {e2btest.Fault{Status: http.StatusServiceUnavailable, Header: retryAfter("0")}, 1, false},
		"quota":               {e2btest.Fault{Status: http.StatusTooManyRequests}, 1, true},
		"rate limit":          {e2btest.Fault{Status: http.StatusTooManyRequests, Header: retryAfter("0")}, 4, true},
		"rate limit for long": {e2btest.Fault{Status: http.StatusTooManyRequests, Header: retryAfter("3600")}, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, e2btest.Options{})
			f.Inject(test.fault)
			if _, err := f.tryCreate(); err == nil || errors.Is(err, sandbox.ErrNotCreated) != test.notCreated {
				t.Errorf("got %v, want certainly not created = %v", err, test.notCreated)
			}
			f.wantCalls(calls{e2btest.Create: test.calls})
		})
	}
}

func TestRetryAfterIsWaitedFor(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{})
	f.Inject(e2btest.Fault{Times: 1, Status: http.StatusTooManyRequests, Header: retryAfter("1")})
	began := time.Now()
	f.create()
	if took := time.Since(began); took < time.Second || len(f.Sandboxes()) != 1 {
		t.Errorf("made %d sandboxes in %s", len(f.Sandboxes()), took)
	}
}

func TestOnlyTheControlPlanesOwnNotFoundIsGone(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]e2btest.Fault{
		"500":           {Status: http.StatusInternalServerError, Body: `{"code":500,"message":"sandbox not found"}`},
		"429":           {Status: http.StatusTooManyRequests},
		"401":           {Status: http.StatusUnauthorized},
		"400":           {Status: http.StatusBadRequest, Body: `{"code":400,"message":"not found"}`},
		"hang-up":       {},
		"a proxy's 404": {Status: http.StatusNotFound, Body: "404 page not found"},
		"a login page":  {Status: http.StatusOK, Body: "<html>"},
		"empty JSON":    {Status: http.StatusOK, Body: "{}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, e2btest.Options{})
			b := f.create()
			f.Inject(fault)
			wantUnknown(t, errOf(f.provider.Get(t.Context(), b.id)))
			if fault.Status != http.StatusOK {
				wantUnknown(t, f.provider.Delete(t.Context(), b.id))
			}
		})
	}
	t.Run("a mistyped api_url", func(t *testing.T) {
		f := newFleet(t, e2btest.Options{})
		id := f.create().id
		f = f.with(func(o *e2b.Options) { o.APIURL += "/v1" })
		wantUnknown(t, errOf(f.provider.Get(t.Context(), id)))
		wantUnknown(t, f.provider.Delete(t.Context(), id))
	})
	t.Run("an id that cannot exist", func(t *testing.T) {
		wantErr(t, errOf(newFleet(t, e2btest.Options{}).provider.Get(t.Context(), "no such/id")), sandbox.ErrGone)
	})
}

func TestBriefFailuresAreRiddenOut(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{})
	b := f.create()
	for _, route := range []e2btest.Route{e2btest.Get, e2btest.Pause, e2btest.Connect, e2btest.Delete} {
		f.Inject(e2btest.Fault{Route: route, Times: 1, Status: http.StatusServiceUnavailable})
		f.Inject(e2btest.Fault{Route: route, Times: 1, AfterEffect: true})
	}
	must(t, errOf(f.provider.Get(t.Context(), b.id)))
	must(t, f.provider.Pause(t.Context(), b.id))
	must(t, f.provider.Resume(t.Context(), b.id))
	must(t, f.provider.Delete(t.Context(), b.id))
	if left := f.Sandboxes(); len(left) != 0 {
		t.Errorf("left: %v", left)
	}
}

func TestConcurrencyIsCapped(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{Quirks: e2btest.Quirks{Latency: 50 * time.Millisecond}}).with(func(o *e2b.Options) { o.Concurrency = 4 })
	var callers sync.WaitGroup
	for range 40 {
		callers.Go(func() {
			if _, err := f.tryCreate(); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if peak := f.PeakCalls(); peak < 2 || peak > 4 {
		t.Errorf("%d calls at once, want up to 4", peak)
	}
}

func TestDeletingAPausedSandboxResumesItOnceIfItMust(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusInternalServerError, http.StatusConflict} {
		f := newFleet(t, e2btest.Options{Quirks: e2btest.Quirks{DeletePausedStatus: status}})
		b := f.create()
		f.Expire(string(b.id))
		must(t, f.provider.Delete(t.Context(), b.id))
		f.wantCalls(calls{e2btest.Connect: 1, e2btest.Delete: 2})
		if f.seen(b).ID != "" {
			t.Errorf("after %d the sandbox is still there", status)
		}

		// A delete that claims success is not believed, and one that fails leaves it asleep.
		b = f.create()
		f.Expire(string(b.id))
		f.Inject(e2btest.Fault{Route: e2btest.Delete, Skip: 1, Times: 1, Status: http.StatusNoContent})
		if f.provider.Delete(t.Context(), b.id) == nil {
			t.Error("a sandbox that still exists was reported deleted")
		}
		f.Expire(string(b.id))
		f.Inject(e2btest.Fault{Route: e2btest.Delete, Status: status})
		if err := f.provider.Delete(t.Context(), b.id); err == nil || !f.seen(b).Paused {
			t.Errorf("got %v and %+v, want a failure and a paused sandbox", err, f.seen(b))
		}
	}
}

func TestSecretsStayOutOfErrors(t *testing.T) {
	t.Parallel()
	const wrongKey = "e2b_ffffffffffffffff"
	f := newFleet(t, e2btest.Options{})
	b := f.create()
	token := f.seen(b).Token
	_, keyErr := f.with(func(o *e2b.Options) { o.APIKey = wrongKey }).tryCreate()
	f.Inject(e2btest.Fault{Route: e2btest.Envd, Status: http.StatusForbidden, Body: `{"code":403,"message":"bad token ` + token + `"}`})
	_, tokenErr := b.Stat(t.Context(), workspace.Root)
	for secret, err := range map[string]error{wrongKey: keyErr, token: tokenErr} {
		wantUnknown(t, err)
		if text := err.Error() + errs.RemedyOf(err); strings.Contains(text, secret) || !strings.Contains(text, "[secret]") {
			t.Errorf("got %q", text)
		}
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a redirect was followed, with %v", r.Header)
	}))
	defer elsewhere.Close()
	f := newFleet(t, e2btest.Options{})
	b := f.create()
	f.Inject(e2btest.Fault{Status: http.StatusTemporaryRedirect, Header: http.Header{"Location": {elsewhere.URL}}})
	wantUnknown(t, errOf(f.provider.Get(t.Context(), b.id)))
	wantUnknown(t, errOf(b.Stat(t.Context(), workspace.Root)))
}

func TestCheckNamesTheCauseAndTheRemedy(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{})
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	for _, test := range []struct {
		change              func(*e2b.Options)
		step, cause, remedy string
	}{
		{func(*e2b.Options) {}, "", "", ""},
		{func(o *e2b.Options) { o.APIKey = "e2b_wrong" }, "create", "401", "api_key"},
		{func(o *e2b.Options) { o.Template = "nothing" }, "create", "template 'nothing' not found", `template "nothing"`},
		{func(o *e2b.Options) { o.APIURL = closed.URL }, "create", "connection refused", "api_url"},
		{func(o *e2b.Options) { o.GatewayURL = o.APIURL }, "write", "404", "gateway_url"},
		{func(o *e2b.Options) { o.User = "stranger" }, "write", "invalid username", "configured user"},
	} {
		var failed fleet.CheckStep
		for _, step := range selftest.Run(t.Context(), sandbox.NamedProvider{Name: "cloud", Provider: f.with(test.change).provider}) {
			if step.Result != fleet.ResultDone && failed.Name == "" {
				failed = step
			}
		}
		if failed.Name != test.step || !strings.Contains(failed.Cause, test.cause) || !strings.Contains(failed.Remedy, test.remedy) {
			t.Errorf("got %+v, want step %q to fail with %q and %q", failed, test.step, test.cause, test.remedy)
		}
		if left := f.Sandboxes(); len(left) != 0 {
			t.Errorf("the check left %v", left)
		}
	}
}
