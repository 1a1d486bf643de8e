package demo

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// ruined is the chat whose work only its checkpoints can give back.
var ruined = chat{acme, "lena", "Orders by region for Monday", analysis, 70 * time.Minute, idles}

// A turn is what an agent does for one request, with no pause.
type turn struct {
	title    string
	commands []string
}

// In ruiningTurns, the first sed was meant to round one figure. The second turn removes too much.
var ruiningTurns = []turn{
	{"Add the best weeks, and round the totals", []string{
		`ls -l`,
		`head -n 3 data.csv`,
		`wc -l data.csv`,
		`(head -n 1 data.csv; tail -n +2 data.csv | sort -t, -k3 -nr | head -n 5) > best-weeks.csv`,
		`printf '\n## Best weeks\n\nThe 5 best of the 52 are in best-weeks.csv.\n' >> report.md`,
		`cat best-weeks.csv`,
		`grep -n '^|' report.md`,
		`grep -c Total report.md`,
		`sed -i -E 's/[0-9]{2} \|$/ |/' report.md && sed -i -E 's/width="([0-9]{2})[0-9]" height="24"/width="\1" height="24"/' chart.svg`,
		`wc -w report.md > words.txt`,
		`cat words.txt`,
		`ls`,
	}},
	{"Tidy up the folder", []string{
		`ls -a`,
		`du -sh .`,
		`mkdir -p out && mv words.txt out/`,
		`rm *.csv`,
		`ls -R`,
	}},
}

func (d *Demo) ruinEvents() (events []pastEvent) {
	for i, turn := range ruiningTurns {
		ago := ruined.began - time.Duration(i+1)*4*time.Minute
		events = append(events, d.chatEvent(ruined, ago, func(ctx context.Context, c chat) error {
			if err := d.beginTurn(ctx, c, turn.title); err != nil {
				return err
			}
			return d.run(ctx, c, turn.commands...)
		}))
	}
	return events
}

// rest lets the time pass after which work is saved.
func (d *Demo) rest(ctx context.Context) error {
	d.clockOffset.Add(-int64(fleet.DefaultPolicy().CheckpointAfter))
	return d.core.ResumeUnfinished(ctx)
}

// forget leaves in the store what a lost database would have.
func (d *Demo) forget(ctx context.Context, c chat) error {
	saved := d.now().Add(-3 * time.Hour)
	session := fleet.Session{Key: c.key(), User: c.email(), Title: c.title, Provider: c.provider(), Created: saved}
	_, err := d.archiver.Session(d.core.Deployment(), c.key()).Save(ctx, fleet.SaveRequest{
		Owner: session.Owner(saved), Source: workspace.Source{Whole: treeOf(c.work(saved).files, saved)},
		Checkpoint: fleet.Checkpoint{
			ID: ident.New[fleet.CheckpointID]("k-"), Session: c.key(), Sandbox: sandbox.Ref{Provider: c.provider(), ID: ident.New[sandbox.ID]("sb-")},
			Class: fleet.ClassBound, Created: saved, Actor: fleet.ActorSystem, Cause: fleet.CauseAutomatic, Why: "automatically",
		},
	})
	return err
}
