package api

import (
	"cmp"
	"encoding/base64"
	"encoding/csv"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
)

func usageRoutes(a *router) {
	a.tag = "Usage"
	answer(a, endpoint{route: "GET /usage", right: auth.See, id: "list-usage", summary: "List usage by day, tenant and provider"}, listUsage)
	stream(a, endpoint{route: "GET /usage/export", right: auth.See, id: "export-usage", summary: "Export all of it as CSV", gives: []string{csvType}},
		func(r *server.Request, in *UsageParams) error { return ExportUsage(r, *in) })
}

// UsageParams narrow usage, on its pages and in the API.
type UsageParams struct {
	Since  string       `query:"since" example:"2026-01-01" doc:"The first day, in UTC, or an RFC 3339 time in it. Defaults to the 30 days up to until."`
	Until  string       `query:"until" doc:"The last day, which is included, or an RFC 3339 time, which is left out. Defaults to today."`
	Tenant fleet.Tenant `query:"tenant"`
}

// usualDays is the range that nobody has chosen.
const usualDays = 30

// Days checks the range.
func (p UsageParams) Days(now time.Time) (fleet.Days, error) {
	since, badSince := timeOrDay("since", strings.TrimSpace(p.Since), 0)
	until, badUntil := timeOrDay("until", strings.TrimSpace(p.Until), 24*time.Hour)
	if !until.IsZero() {
		now = until.Add(-time.Nanosecond)
	}
	days := fleet.LastDays(usualDays, now)
	if !since.IsZero() {
		days.First = fleet.DayOf(since)
	}
	if err := cmp.Or(badSince, badUntil); err != nil || days.Count() > 0 {
		return days, err
	}
	return days, errs.Invalid("since must not be after until")
}

type usageJSON struct {
	Day            string               `json:"day" format:"date"`
	Tenant         fleet.Tenant         `json:"tenant"`
	Provider       sandbox.ProviderName `json:"provider"`
	RunningSeconds float64              `json:"running_seconds"`
	StoredBytes    int64                `json:"stored_bytes" doc:"What checkpoints took at the day's end, or take now."`
	Cost           float64              `json:"cost" doc:"An estimate, at the prices of the time."`
	LeakedSeconds  float64              `json:"leaked_seconds" doc:"The part of running_seconds that served no session."`
	LeakCost       float64              `json:"leak_cost"`
	IdleSeconds    float64              `json:"idle_seconds" doc:"Time spent paused by policy."`
	Saved          float64              `json:"saved" doc:"What that time would have cost."`
}

func usageJSONOf(u fleet.DayUsage) usageJSON {
	seconds := func(s fleet.Seconds) float64 { return math.Round(float64(s)*1e3) / 1e3 }
	money := func(amount float64) float64 { return math.Round(amount*1e6) / 1e6 }
	return usageJSON{u.Day.Format(time.DateOnly), u.Tenant, u.Provider, seconds(u.Running), u.StoredBytes, money(u.Cost), seconds(u.Leaked), money(u.LeakCost), seconds(u.Idle), money(u.Saved)}
}

// cursor sorts as the list does: a space comes before every character of a name.
func (u usageJSON) cursor() string { return u.Day + " " + string(u.Tenant) + " " + string(u.Provider) }

type usagePageJSON struct {
	Items      []usageJSON `json:"items" nullable:"false"`
	NextCursor *string     `json:"next_cursor" doc:"Null on the last page."`
	KnownSince string      `json:"known_since" format:"date" doc:"Nothing was counted before this day."`
}

func listUsage(r *server.Request, in *struct {
	PageParams
	UsageParams
}) (usagePageJSON, error) {
	days, daysErr := in.Days(r.Caller.Now())
	known, err := r.Caller.Usage().Known(r.Ctx())
	page, paging := usagePageJSON{Items: []usageJSON{}, KnownSince: known.First.Format(time.DateOnly)}, in.paging()
	if err := cmp.Or(daysErr, err); err != nil {
		return page, err
	}
	after, _ := base64.RawURLEncoding.DecodeString(paging.Cursor) // What it cannot read is no day either.
	if paging.Cursor != "" {
		day, _, _ := strings.Cut(string(after), " ")
		if days.First, err = time.Parse(time.DateOnly, day); err != nil {
			return page, errs.Invalid("cursor is not one that this list gave")
		}
	}
	all, err := r.Caller.Usage().ByDay(r.Ctx(), in.Tenant, days)
	if err != nil {
		return page, err
	}
	for u, err := range all {
		if item := usageJSONOf(u); err != nil {
			return page, err
		} else if len(page.Items) == paging.Limit {
			page.NextCursor = new(base64.RawURLEncoding.EncodeToString([]byte(page.Items[len(page.Items)-1].cursor())))
			break
		} else if item.cursor() > string(after) {
			page.Items = append(page.Items, item)
		}
	}
	return page, nil
}

// ExportUsage streams a row for each day, tenant and provider.
func ExportUsage(r *server.Request, params UsageParams) error {
	days, err := params.Days(r.Caller.Now())
	if err != nil {
		return err
	}
	ctx, done := r.Transfer()
	defer done()
	all, err := r.Caller.Usage().ByDay(ctx, params.Tenant, days)
	if err != nil {
		return err
	}
	r.Deliver("usage-"+days.First.Format(time.DateOnly)+"-to-"+days.Last.Format(time.DateOnly)+".csv", server.Delivery{ContentType: csvType + "; charset=utf-8"})
	rows := csv.NewWriter(r.Response())
	rows.UseCRLF = true
	number := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	_ = rows.Write(strings.Fields("day tenant provider running_seconds stored_bytes cost leaked_seconds leak_cost idle_seconds saved")) // Flush reports a failure.
	for usage, err := range all {
		if u := usageJSONOf(usage); err == nil {
			err = rows.Write([]string{
				u.Day, inertCell(string(u.Tenant)), inertCell(string(u.Provider)), number(u.RunningSeconds), strconv.FormatInt(u.StoredBytes, 10),
				number(u.Cost), number(u.LeakedSeconds), number(u.LeakCost), number(u.IdleSeconds), number(u.Saved),
			})
		}
		if err != nil {
			return err
		}
	}
	rows.Flush()
	return rows.Error()
}
