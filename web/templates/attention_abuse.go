package templates

import (
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
)

func (v OverviewView) minerConcerns() (all []concern) {
	for _, session := range v.Miners {
		usage := v.Usages[session.Key]
		all = append(all, concern{
			// A session's id may hold what an element's cannot.
			id:      fmt.Sprintf("miner-%x", session.Key.String()),
			tone:    Warn,
			path:    SessionPath(session.Key),
			title:   session.Key.String() + " has kept a core busy for " + span(usage.Latest.Time.Sub(usage.BusySince)),
			why:     pick(session.User == "", "", "It is "+session.User+"'s. ") + "That is a long job, or a miner. Its page shows what runs.",
			suspect: &session,
		})
	}
	if v.MoreMiners > 0 {
		all = append(all, concern{
			id:    "miners",
			tone:  Warn,
			path:  "/sessions?state=running&sort=" + string(SortCPU),
			title: Plural(v.MoreMiners, "more sandbox has", "more sandboxes have") + " kept a core busy",
			why:   "The list of sessions has the busiest first.",
		})
	}
	return all
}

var limitAdvice = map[fleet.Limit]string{
	fleet.LimitLive:        "It has as many as max_live allows.",
	fleet.LimitLivePerUser: "One of its users has as many as max_live_per_user allows.",
	fleet.LimitCreates:     "It asks for them faster than creates_per_minute allows.",
}

func (v OverviewView) refusalConcerns() (all []concern) {
	for _, tenant := range slices.Sorted(maps.Keys(v.Limited)) {
		alarm := v.Limited[tenant]
		all = append(all, concern{
			id:    "limited-" + string(tenant),
			tone:  Bad,
			path:  "/sessions?tenant=" + url.QueryEscape(string(tenant)),
			title: "Tenant " + string(tenant) + " is being refused new sandboxes",
			why:   limitAdvice[alarm.Limit] + " That began " + Exact(alarm.Since) + ". End some of its sessions, or raise the limit.",
		})
	}
	return all
}
