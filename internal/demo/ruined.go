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

// ruiningCommands are an agent's turn. The third was meant to round one figure.
var ruiningCommands = []string{
	`(head -n 1 data.csv; tail -n +2 data.csv | sort -t, -k3 -nr | head -n 5) > best-weeks.csv`,
	`printf '\n## Best weeks\n\nThe 5 best of the 52 are in best-weeks.csv.\n' >> report.md`,
	`sed -i -E 's/[0-9]{2} \|$/ |/' report.md && sed -i -E 's/width="([0-9]{2})[0-9]" height="24"/width="\1" height="24"/' chart.svg && rm best-weeks.csv`,
	`wc -w report.md > words.txt`,
}

func (d *Demo) ruinEvents() (events []pastEvent) {
	for i, line := range ruiningCommands {
		events = append(events, d.chatEvent(ruined, ruined.began-time.Duration(i+1)*2*time.Minute, func(ctx context.Context, c chat) error { return d.run(ctx, c, line) }))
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
