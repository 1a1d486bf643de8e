package templates

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/fleet"
)

// concern is something that needs attention, and the way to deal with it.
type concern struct {
	id         string
	tone       Tone
	title, why string
	// path is the page that shows it.
	path string
	// action, if set, is the plan that deals with every sandbox of class.
	action fleet.Action
	class  fleet.Class
	// button, if set, labels the action in place of its name.
	button string
	// webhook, if set, is one to send a test to.
	webhook fleet.WebhookName
	// suspect, if set, is a session to suspend.
	suspect *fleet.Session
	// upkeep marks what no user feels.
	upkeep bool
}

var classAdvice = map[fleet.Class]struct {
	one, many string
	about     string
	action    fleet.Action
}{
	fleet.ClassBound: {about: "Each is a session's current sandbox. The idle policy pauses and reaps them."},
	fleet.ClassRecoverable: {"sandbox has lost its binding", "sandboxes have lost their binding",
		"The session is live and its files are safe. Its next use takes the sandbox back, or you can now.", fleet.ActionRecover},
	fleet.ClassUnrecorded: {"unrecorded sandbox", "unrecorded sandboxes",
		"Ours, but this database has never heard of the session. Recovering rebuilds it; nothing is reaped unasked.", fleet.ActionRecover},
	fleet.ClassDuplicate: {"duplicate sandbox", "duplicate sandboxes",
		"The session works in another sandbox. Reaping archives the spare one, then deletes it.", fleet.ActionReap},
	fleet.ClassOrphan: {"orphaned sandbox", "orphaned sandboxes",
		"The session has ended, but the sandbox lives on. Reaping archives it, then deletes it.", fleet.ActionReap},
	fleet.ClassForeign: {about: "They belong to other programs or deployments. They are shown, and never touched."},
}

// concerns lists what needs attention, the worst first. Support is shown what its users can feel.
func (v OverviewView) concerns(ctx context.Context) []concern {
	all := slices.Concat(v.failureConcerns(frameOf(ctx).Now), v.fleetConcerns())
	if atTheDesk(ctx) {
		all = slices.DeleteFunc(all, func(c concern) bool { return c.upkeep })
	}
	worstFirst := []Tone{Bad, Warn, Info}
	slices.SortStableFunc(all, func(a, b concern) int { return slices.Index(worstFirst, a.tone) - slices.Index(worstFirst, b.tone) })
	return all
}

func (v OverviewView) fleetConcerns() []concern {
	all := slices.Concat(v.storeConcerns(), v.installationConcerns(), v.providerConcerns(), v.Service.concerns())
	for _, plan := range v.Returned {
		all = append(all, concern{id: string(plan.ID), tone: Bad, path: PlanPath(plan.ID),
			title: Plural(plan.Tally.Total()+plan.Tally.LeftOut, "erased session is", "erased sessions are") + " back",
			why:   "The database was restored from before the erasure. They take no work and offer no files, and a draft erases the rest again."})
	}
	for _, plan := range v.Braked {
		all = append(all, concern{id: string(plan.ID), tone: Bad, path: PlanPath(plan.ID), upkeep: true,
			title: "Automatic cleanup stopped before deleting " + sandboxes(plan.Tally.Total()),
			why:   "That is an unusual share of the fleet, so nothing was deleted. Review the draft, then apply or discard it."})
	}
	if !v.BrakeQuietUntil.IsZero() {
		all = append(all, concern{id: "brake", tone: Warn, upkeep: true, path: "/plans?state=cancelled", title: "Automatic cleanup is stopped",
			why: "An unusual share of the fleet is still due, and its draft was discarded. A new one comes after " + Exact(v.BrakeQuietUntil) + "."})
	}
	if stuck := v.Classes[ClassStuck]; stuck > 0 {
		all = append(all, concern{id: "troubled", tone: Bad, path: "/sandboxes?class=" + string(ClassStuck),
			title: Plural(stuck, "sandbox is", "sandboxes are") + " stuck",
			why:   "Archiving, pausing or deleting failed. The cause is shown beside each."})
	}
	if lost := v.Sessions[fleet.SessionLost]; lost > 0 {
		all = append(all, concern{id: "lost", tone: Bad, path: "/sessions?state=" + string(fleet.SessionLost),
			title: Plural(lost, "session has lost its sandbox", "sessions have lost their sandbox"),
			why:   "It vanished at the provider. The next use restores the newest checkpoint, or starts empty if there is none."})
	}
	all = slices.Concat(all, v.refusalConcerns(), v.poolConcerns(), v.minerConcerns(), v.limitConcerns())
	for _, class := range fleet.Classes() {
		n := v.Classes[class] - pick(class == fleet.ClassDuplicate, v.InTransit, 0)
		if advice := classAdvice[class]; class.Leaked() && n > 0 {
			all = append(all, concern{id: string(class), tone: Warn, path: "/sandboxes?class=" + string(class),
				title: Plural(n, advice.one, advice.many), why: advice.about, action: advice.action, class: class, upkeep: true})
		}
	}
	for _, plan := range v.Running {
		if v.Held.Holds(plan) {
			continue
		}
		all = append(all, concern{id: string(plan.ID), tone: Info, path: PlanPath(plan.ID),
			title: "Under way: " + planTitle(plan), why: capital(plan.Summary) + ". " + planProgress(plan.Tally) + "."})
	}
	if v.Suspensions > 0 {
		all = append(all, concern{
			id:    "suspensions",
			tone:  Info,
			path:  SuspensionsPath,
			title: Plural(v.Suspensions, "suspension is", "suspensions are") + " in force",
			why:   "What is suspended stays frozen, and is never reaped, until an admin lifts it.",
		})
	}
	return all
}

// storeConcerns say what a restored or lost database still lacks.
func (v OverviewView) storeConcerns() []concern {
	switch {
	case v.StoreUnread && !v.Held.Open():
		return []concern{{
			id:    "store",
			tone:  Warn,
			path:  "/events",
			title: "This database is new, and the checkpoint store is being read",
			why:   "Sessions are missing here until that is done. If it lasts, check that the store answers.",
		}}
	case v.Missing > 0:
		return []concern{{
			id:     "store",
			tone:   Bad,
			path:   "/plans",
			title:  Plural(v.Missing, "session is", "sessions are") + " only in the checkpoint store",
			why:    "The database was lost or restored. No saved file is lost: a session comes back at its next use, or you can recover now.",
			action: fleet.ActionRecover,
			button: "Recover from checkpoints",
		}}
	}
	return nil
}

func (v OverviewView) installationConcerns() (all []concern) {
	free := Bytes(v.Disk.Free) + " of " + Bytes(v.Disk.Size) + " is free. "
	if v.Disk.FewFiles() {
		free = "It has inodes for " + Plural(int(v.Disk.FreeFiles), "more file", "more files") + ". "
	}
	if v.Disk.Full() {
		all = append(all, concern{id: "disk", tone: Bad, path: "/#largest", title: "The data disk is full",
			why: free + "Uploads, restores and checkpoints on it are refused. Reclaim a large session with no archive, or purge checkpoints."})
	} else if v.Disk.Low() {
		all = append(all, concern{id: "disk", tone: Warn, path: "/#largest", title: "The data disk is nearly full",
			why: free + "Reclaim large sessions while there is still room to archive them, or add space."})
	}
	for _, other := range v.Predecessors {
		all = append(all, concern{id: "deployment-" + string(other.Name), tone: Info, path: "/sandboxes?class=foreign", upkeep: true,
			title: Plural(other.Sandboxes, "sandbox belongs", "sandboxes belong") + " to another deployment, " + string(other.Name),
			why:   "If that is this installation, restore its database, or start on a new one with --deployment " + string(other.Name) + " and then recover them."})
	}
	return all
}

func (v OverviewView) providerConcerns() (all []concern) {
	for _, p := range v.Providers {
		c := concern{id: "provider-" + string(p.Name), tone: Bad, path: "/providers"}
		switch {
		case p.Health.Down:
			c.title = fmt.Sprintf("Provider %s does not answer", p.Name)
			c.why = "What it holds is unknown, so it is shown as last seen. Its sessions keep their sandboxes."
		case len(p.Health.Failures) > 0:
			c.title, c.why = fmt.Sprintf("Calls to provider %s fail", p.Name), p.failures()
		case p.Cordon.DeadEnd && p.Cordon.To != "":
			c.title = fmt.Sprintf("Provider %s is cordoned, and %s cannot take over", p.Name, p.Cordon.To)
			c.why = "That one has left the configuration, or is not for all of its tenants. Lift the cordon, or drain again."
		case p.Health.Incomplete:
			c.tone, c.title = Warn, fmt.Sprintf("Provider %s answers only in part", p.Name)
			c.why = "The latest scan could not list or confirm all of its sandboxes. They are shown as last seen."
		case p.cordoned() && p.Cordon.To == "":
			c.tone, c.title, c.why = Warn, fmt.Sprintf("Provider %s is cordoned", p.Name), "A session that needs a new sandbox there is refused."
		default:
			continue
		}
		all = append(all, c)
	}
	return all
}

func (v ServiceView) concerns() (all []concern) {
	for _, w := range v.Webhooks {
		if w.Failing() {
			all = append(all, concern{id: "webhook-" + string(w.Webhook), tone: Bad, path: "/providers#webhooks", webhook: w.Webhook,
				title: "Webhook " + string(w.Webhook) + " fails", why: sentence(w.LastError) + " " + waiting(w)})
		}
	}
	const path = "/providers#configuration"
	if v.Replicas.Differ() {
		all = append(all, concern{id: "replicas", tone: Bad, path: path, title: "The replicas' configurations differ",
			why: "What a call does depends on which one answers it. Give each the same file, and reload."})
	}
	if i := slices.IndexFunc(v.Replicas, func(r fleet.Replica) bool { return len(r.NeedsRestart) > 0 }); i >= 0 {
		all = append(all, concern{id: "restart", tone: Warn, path: path, title: "Some settings wait for a restart", why: strings.Join(v.Replicas[i].NeedsRestart, "; ") + "."})
	}
	return all
}

// limitConcerns names the first few sessions that are near a limit.
func (v OverviewView) limitConcerns() (all []concern) {
	const named = 5
	for key, u := range v.Usages {
		c := concern{id: "limit-" + key.String(), tone: Warn, path: SessionPath(key)}
		switch {
		case u.NearMemoryLimit():
			c.title, c.why = key.String()+" is near its memory limit", "It uses "+Bytes(u.Memory)+" of "+Bytes(u.MemoryLimit)+". Past that, a command is killed."
		case u.NearDiskLimit():
			c.title, c.why = key.String()+" is nearly out of disk", "It uses "+Bytes(u.Disk)+" of "+Bytes(u.DiskLimit)+". Past that, whatever writes is stopped."
		default:
			continue
		}
		all = append(all, c)
	}
	slices.SortFunc(all, func(a, b concern) int { return strings.Compare(a.id, b.id) })
	if len(all) <= named {
		return all
	}
	return append(all[:named], concern{id: "limits", tone: Warn, path: "/sessions?state=running&sort=" + string(SortMemory),
		title: Plural(len(all)-named, "more sandbox is", "more sandboxes are") + " near a limit", why: "The list of sessions marks each."})
}

func (p ProviderRow) failures() string {
	var calls []string
	for _, failure := range p.Health.Failures {
		calls = append(calls, failure.Call.Noun())
	}
	return "What failed: " + strings.Join(calls, "; ") + ". This clears when it next works."
}

func sandboxes(n int) string { return Plural(n, "sandbox", "sandboxes") }
