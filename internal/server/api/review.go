package api

import (
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

func upkeepRoutes(a *router) {
	a.tag = "Upkeep"
	answer(a, endpoint{route: "GET /review", right: auth.Manage, id: "get-review", summary: "Describe what is held after the database went back in time"}, getReview)
	perform(a, endpoint{route: "POST /review/release", right: auth.Manage, id: "release-review", summary: "Let the held deletions go on"}, releaseReview)
	answer(a, endpoint{route: "GET /disk", right: auth.See, id: "get-disk", summary: "Describe this replica's data disk, and the largest sessions on it"}, getDisk)
}

type reviewJSON struct {
	Open     bool              `json:"open" doc:"Nothing is deleted or expired while it is."`
	Since    time.Time         `json:"since,omitzero"`
	Why      string            `json:"why,omitempty"`
	Plans    []PlanSummaryJSON `json:"plans" nullable:"false" doc:"Unfinished plans, which would go on."`
	Removals int               `json:"removals" doc:"Sandboxes whose removal was already decided."`
	Due      int               `json:"due" doc:"Sandboxes that policy would reap."`
	Expiring int               `json:"expiring" doc:"Archives that would expire."`

	StoreUnread bool `json:"store_unread" doc:"The checkpoint store is still being read, after a restored or lost database. A release waits for that."`
	Missing     int  `json:"missing" doc:"Sessions that only the checkpoint store has. A recover plan rebuilds them."`
}

func getReview(r *server.Request, _ *struct{}) (reviewJSON, error) {
	held, err := r.Caller.Fleet().PendingDeletions(r.Ctx())
	if err != nil {
		return reviewJSON{}, err
	}
	in, err := r.Caller.Fleet().Installation(r.Ctx())
	return reviewJSON{
		Open:        held.Open(),
		Since:       held.Since.UTC(),
		Why:         held.Why,
		Plans:       each(held.Plans, planSummaryJSON),
		Removals:    held.Removals,
		Due:         held.Due,
		Expiring:    held.Expiring,
		StoreUnread: in.StoreUnread,
		Missing:     in.MissingIn(fleet.AllTenants()),
	}, err
}

type releaseJSON struct {
	Reason      string `json:"reason"`
	CancelPlans bool   `json:"cancel_plans,omitempty" doc:"Cancel the unfinished plans first."`
}

func releaseReview(r *server.Request, in *struct{ Body releaseJSON }) error {
	return r.Caller.Fleet().Release(r.Ctx(), in.Body.CancelPlans, in.Body.Reason)
}

type diskJSON struct {
	Size    int64             `json:"size_bytes"`
	Free    int64             `json:"free_bytes"`
	Reserve int64             `json:"reserve_bytes" doc:"Set aside for the database, beside what is free."`
	Low     bool              `json:"low"`
	Full    bool              `json:"full" doc:"Uploads, restores and archives on this disk are refused."`
	Largest []sessionSizeJSON `json:"largest" nullable:"false"`
	Partial bool              `json:"partial" doc:"Not every sandbox was measured in time."`
}

type sessionSizeJSON struct {
	Tenant    fleet.Tenant    `json:"tenant"`
	Session   fleet.SessionID `json:"session"`
	Workspace int64           `json:"workspace_bytes"`
	Archives  int64           `json:"archive_bytes"`
}

func getDisk(r *server.Request, _ *struct{}) (diskJSON, error) {
	space := r.Caller.Fleet().Space()
	largest, err := r.Caller.Fleet().Largest(r.Ctx())
	sizes := each(largest.Sessions, func(s fleet.SessionSize) sessionSizeJSON {
		return sessionSizeJSON{s.Session.Tenant, s.Session.ID, s.Workspace, s.Archives}
	})
	return diskJSON{space.Size, space.Free, space.Reserve, space.Low(), space.Full(), sizes, largest.Partial}, err
}
