package db_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
)

func commandOf(session fleet.Session, id, line string, at time.Time) fleet.CommandRun {
	return fleet.CommandRun{ID: fleet.CommandID(id), Session: session.Key, Line: line, State: fleet.CommandExited, Started: at, Finished: at}
}

func failing(session fleet.Session, id, text string, at time.Time) fleet.FailedStep {
	return fleet.FailedStep{Step: fleet.StepID(id), Session: session, Fault: fleet.Fault{Kind: fleet.FaultError, Text: text}, At: at}
}

func putFailure(tx fleet.Tx, f fleet.FailedStep) error {
	if err := tx.PutCommand(commandOf(f.Session, string(f.Step), "python run.py", f.At)); err != nil {
		return err
	}
	_, err := tx.PutFailure(f)
	return err
}

// countedPlainly says of each text how often it was met, and by how many sessions and users.
func countedPlainly(all []fleet.FailedStep, scope fleet.Scope, since time.Time) map[string][3]int {
	counts := map[string][3]int{}
	seen := map[string]bool{}
	for _, f := range all {
		key := f.Session.Key
		if !scope.Has(key.Tenant) || f.At.Before(since.Truncate(time.Hour)) {
			continue
		}
		count := counts[f.Fault.Text]
		for i, one := range []string{string(f.Step), key.String(), string(key.Tenant) + strings.ToLower(f.Session.User)} {
			if !seen[f.Fault.Text+one] {
				seen[f.Fault.Text+one] = true
				count[i]++
			}
		}
		counts[f.Fault.Text] = count
	}
	return counts
}

func TestCountsOfFailuresStayExactAsTheyComeAndGo(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		random := rand.New(rand.NewPCG(27, 1))
		var sessions []fleet.Session
		for i := range 12 {
			session := newSession([]string{"acme", "globex"}[i%2], fmt.Sprint("chat-", i))
			session.User = []string{"ana@example.com", "Ana@example.com", "bob@example.com"}[i%3]
			session.Profile = fleet.ProfileName(fmt.Sprint("profile-", i%5))
			sessions = append(sessions, session)
		}
		put(t, d, fleet.Tx.PutSession, sessions...)
		ago := func() time.Time { return noon.Add(-time.Duration(random.IntN(30*60)) * time.Minute) }
		var all []fleet.FailedStep
		for round := range 30 {
			for i := range 6 {
				f := failing(sessions[random.IntN(len(sessions))], fmt.Sprint("c-", round, "-", i), fmt.Sprint("Error ", random.IntN(4)), ago())
				put(t, d, putFailure, f)
				all = append(all, f)
			}
			switch one := random.IntN(len(all)); round % 6 {
			case 1:
				all[one].Fault.Text = "A refused host"
				put(t, d, putFailure, all[one])
			case 3:
				purged := all[one].Session.Key
				put(t, d, fleet.Tx.DeleteOutputs, purged)
				all = slices.DeleteFunc(all, func(f fleet.FailedStep) bool { return f.Session.Key == purged })
			case 5:
				before := noon.Add(-20 * time.Hour)
				must(t, d.Prune(t.Context(), fleet.PruneBefore{Now: noon, Output: before}))
				all = slices.DeleteFunc(all, func(f fleet.FailedStep) bool { return f.At.Before(before) })
			}
			for _, scope := range []fleet.Scope{everyone, scopeOf("acme")} {
				since := ago()
				counted := map[string][3]int{}
				for _, g := range got(d.FailureGroups(t.Context(), scope, db.FailureQuery{Since: since}, noon))(t).Items {
					counted[g.Text] = [3]int{g.Count, g.Sessions, g.Users}
				}
				same(t, fmt.Sprint("round ", round), counted, countedPlainly(all, scope, since))
			}
		}
		must(t, d.Prune(t.Context(), fleet.PruneBefore{Now: noon, Output: noon.Add(time.Hour)}))
		for _, table := range []string{"failures", "failure_hours", "failure_groups"} {
			same(t, "the rows left in "+table, got(d.Number(t.Context(), "SELECT COUNT(*) FROM "+table))(t), 0)
		}
	})
}

func TestOneSessionCannotGrowTheListOfFailuresWithoutBound(t *testing.T) {
	t.Parallel()
	d := dbtest.SQLite(t)
	wild, tame := newSession("acme", "wild"), newSession("acme", "tame")
	put(t, d, fleet.Tx.PutSession, wild, tame)
	var all []fleet.FailedStep
	for i := range 500 {
		all = append(all, failing(wild, fmt.Sprint("c-", i), fmt.Sprint("Error ", i), noon))
	}
	put(t, d, putFailure, append(all, failing(tame, "c-tame", "Shared", noon), failing(wild, "c-wild", "Shared", noon))...)
	groups := got(d.FailureGroups(t.Context(), everyone, db.FailureQuery{Paging: db.Paging{Limit: db.MaxLimit}}, noon))(t).Items
	same(t, "groups", len(groups), fleet.MaxGroupsFounded+2)
	same(t, "the group that another has founded", [2]any{groups[0].Text, groups[0].Users}, [2]any{"Shared", 2})
	same(t, "the rest", [2]any{groups[1].Fault, groups[1].Count}, [2]any{fleet.OtherFaults, 500 - fleet.MaxGroupsFounded})
}

func TestCommandsAreFoundByTheirWordsAndTheirErrors(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ours, theirs := newSession("acme", "a"), newSession("globex", "b")
		put(t, d, fleet.Tx.PutSession, ours, theirs)
		terminal := commandOf(ours, "c-terminal", "seaborn", noon)
		terminal.Terminal = true
		put(t, d, fleet.Tx.PutCommand,
			commandOf(ours, "c-1", "pip install Seaborn==0.13", noon),
			commandOf(theirs, "c-2", `cat "Größe 报告.csv" | grep seaborn`, noon),
			terminal,
		)
		put(t, d, putFailure, failing(ours, "c-3", "No module named 'seaborn'", noon))
		got(d.IndexCommands(t.Context()))(t)
		find := func(scope fleet.Scope, query db.CommandQuery) (ids []string) {
			for query.Limit = 1; ; {
				page := got(d.SearchCommands(t.Context(), scope, query))(t)
				for _, found := range page.Items {
					ids = append(ids, string(found.ID))
				}
				if query.Cursor = page.Next; page.Next == "" {
					return ids
				}
			}
		}
		for want, query := range map[string]db.CommandQuery{
			"c-3 c-2 c-1": {Text: "SEABORN", InErrors: true},
			"c-2 c-1":     {Text: "seaborn"},
			"c-1":         {Text: "install  pip"},
			"c-2":         {Text: "größe 报告.csv"},
			"c-3":         {Text: "seaborn", InErrors: true, Failed: true},
			"c-3 c-1":     {Tenant: "acme"},
			"":            {Text: `" OR * NEAR(%`, InErrors: true},
		} {
			same(t, fmt.Sprintf("%+v", query), strings.Join(find(everyone, query), " "), want)
		}
		same(t, "another tenant's search", find(scopeOf("globex"), db.CommandQuery{Text: "seaborn", InErrors: true}), []string{"c-2"})

		must(t, d.Update(t.Context(), func(tx fleet.Tx) error { return tx.EraseSession(ours.Key, key("acme", "erased")) }))
		same(t, "after an erasure", find(everyone, db.CommandQuery{Text: "seaborn", InErrors: true}), []string{"c-2"})
		same(t, "the texts left", got(d.Number(t.Context(), "SELECT (SELECT COUNT(*) FROM command_words) + (SELECT COUNT(*) FROM failure_groups)"))(t), 1)
	})
}

func TestAPersonIsFoundAsTheyAreNamedInAMail(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		marta, other := newSession("acme", "a"), newSession("acme", "b")
		marta.User, other.User = "marta.kowalczyk@example.com", "marta.nowak@example.com"
		put(t, d, fleet.Tx.PutSession, marta, other)
		for _, text := range []string{"marta kowalczyk", "Kowalczyk Marta", "<marta.kowalczyk@example.com>", "M. K. <Marta.Kowalczyk@example.com>;"} {
			found := got(d.Sessions(t.Context(), everyone, db.SessionQuery{SessionFilter: fleet.SessionFilter{Text: text}}))(t).Items
			if len(found) != 1 || found[0].Key != marta.Key {
				t.Errorf("%q finds %v", text, found)
			}
		}
	})
}
