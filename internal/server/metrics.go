package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
)

// meter measures this replica, across all tenants.
type meter struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	took     *prometheus.HistogramVec
}

func newMeter() *meter {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	return &meter{
		registry: registry,
		requests: add.NewCounterVec(prometheus.CounterOpts{Name: "sandboard_http_requests_total", Help: "Requests answered."},
			[]string{"method", "route", "status"}),
		took: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sandboard_http_request_duration_seconds", Help: "Time to answer a request, sockets aside.", Buckets: prometheus.ExponentialBuckets(0.002, 4, 9),
		}, []string{"method", "route"}),
	}
}

// AddGauge adds a figure of this replica to the metrics.
func (s *Server) AddGauge(name, help string, value func() float64) {
	s.meter.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value))
}

// observe labels by route, so that no caller can add a series or put a name in one.
func (m *meter) observe(r Route, status int, took time.Duration) {
	m.requests.WithLabelValues(r.Method, r.Path, strconv.Itoa(status)).Inc()
	if status != http.StatusSwitchingProtocols {
		m.took.WithLabelValues(r.Method, r.Path).Observe(took.Seconds())
	}
}

// metrics count the caller's tenants only. The replica's own figures tell of all
// tenants, and so need them all.
func (s *Server) metrics(r *Request) error {
	fleet, err := s.fleetMetrics(r.Ctx(), r.Caller.Fleet())
	if err != nil {
		return err
	}
	if err := addAlarms(r.Ctx(), r.Caller, fleet); err != nil {
		return err
	}
	gatherers := prometheus.Gatherers{fleet}
	if r.Caller.Scope.All {
		gatherers = append(gatherers, s.meter.registry)
	}
	promhttp.HandlerFor(gatherers, promhttp.HandlerOpts{}).ServeHTTP(r.Response(), r.Request())
	return nil
}

func (s *Server) fleetMetrics(ctx context.Context, all app.Fleet) (*prometheus.Registry, error) {
	counts, err := all.Counts(ctx, "")
	if err != nil {
		return nil, err
	}
	healths, err := all.Healths(ctx)
	if err != nil {
		return nil, err
	}
	in, err := all.Installation(ctx)
	if err != nil {
		return nil, err
	}
	costs, err := all.Costs(ctx)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: "sandboard_" + name, Help: help}, labels)
	}
	var (
		sessions  = gauge("sessions", "Sessions, by state.", "provider", "state")
		sandboxes = gauge("sandboxes", "Sandboxes as last seen, by class and state.", "provider", "class", "state")
		troubled  = gauge("troubled_sandboxes", "Sandboxes that could not be archived, paused or deleted.", "provider")
		leaks     = gauge("leak_cost_per_hour", "Estimated cost of running sandboxes that serve no session.", "provider")
		up        = gauge("provider_up", "Whether the latest scan of a provider succeeded.", "provider")
		healthy   = gauge("provider_healthy", "Whether the latest scan, calls and check of a provider all worked.", "provider")
		scanned   = gauge("provider_last_scan_timestamp_seconds", "When a scan of a provider last succeeded.", "provider")
		latency   = gauge("provider_scan_duration_seconds", "How long a provider took to list its sandboxes.", "provider")
	)
	gauge("build_info", "The running version.", "version").WithLabelValues(s.Site.Version).Set(1)
	if held := gauge("deletions_held", "Whether deletions wait for an admin, after the database went back in time.").WithLabelValues(); in.Review.Open() {
		held.Set(1)
	}
	space := all.Space()
	gauge("disk_size_bytes", "The size of this replica's data disk.").WithLabelValues().Set(float64(space.Size))
	gauge("disk_free_bytes", "What is free on it.").WithLabelValues().Set(float64(space.Free))
	gauge("disk_reserve_bytes", "What is still set aside on it for the database.").WithLabelValues().Set(float64(space.Reserve))
	for _, h := range healths {
		name := string(h.Provider)
		troubled.WithLabelValues(name).Set(0)
		leaks.WithLabelValues(name).Set(costs[h.Provider].LeakCost)
		for _, state := range fleet.SessionStates() {
			sessions.WithLabelValues(name, string(state)).Set(0)
		}
		if answers := up.WithLabelValues(name); !h.Down {
			answers.Set(1)
		}
		if works := healthy.WithLabelValues(name); h.Healthy() {
			works.Set(1)
		}
		if !h.Scanned.IsZero() {
			scanned.WithLabelValues(name).Set(float64(h.Scanned.Unix()))
			latency.WithLabelValues(name).Set(h.Latency.Seconds())
		}
	}
	for _, count := range counts.Sessions {
		sessions.WithLabelValues(string(count.Provider), string(count.State)).Add(float64(count.N))
	}
	for _, count := range counts.Sandboxes {
		name, n := string(count.Provider), float64(count.N)
		sandboxes.WithLabelValues(name, string(count.Class), string(count.State)).Add(n)
		if count.Troubled {
			troubled.WithLabelValues(name).Add(n)
		}
	}
	return registry, nil
}

// recentFailures is how far back failed checkpoints are counted.
const recentFailures = 15 * time.Minute

// addAlarms adds what needs a person, and no other figure shows.
func addAlarms(ctx context.Context, caller app.Caller, registry *prometheus.Registry) error {
	alarms, alarmsErr := caller.Service().Alarms(ctx)
	braked, brakedErr := caller.Plans().List(ctx, db.PlanQuery{State: fleet.PlanDraft, Braked: true})
	returned, returnedErr := caller.Plans().List(ctx, db.PlanQuery{State: fleet.PlanDraft, Returned: true})
	failed, err := caller.Events().List(ctx, db.EventQuery{Types: []fleet.EventType{fleet.EventCheckpointFailed, fleet.EventArchiveFailed}, NewestFirst: true})
	spreading, spreadingErr := caller.Failures().List(ctx, db.FailureQuery{Spreading: true})
	set := func(name, help string, n int) {
		promauto.With(registry).NewGauge(prometheus.GaugeOpts{Name: "sandboard_" + name, Help: help}).Set(float64(n))
	}
	set("braked_plans", "Drafts that the brake has left for an admin.", len(braked.Items))
	set("spreading_failures", "Groups of failures that are new, go on, and have met several users, up to 50.", len(spreading.Items))
	set("undone_erasures", "Drafts that erase again what a restored database has brought back.", len(returned.Items))
	set("recent_checkpoint_failures", "Checkpoints and archives that failed in the last 15 minutes, up to 50.",
		len(slices.DeleteFunc(failed.Items, func(e fleet.Event) bool { return caller.Now().Sub(e.Time) > recentFailures })))
	if caller.Scope.All {
		set("failing_webhooks", "Webhooks whose latest request failed.", alarms.FailingWebhooks)
		set("config_versions", "How many different configuration files the replicas run on.", alarms.ConfigVersions)
	}
	return cmp.Or(alarmsErr, brakedErr, returnedErr, spreadingErr, err)
}
