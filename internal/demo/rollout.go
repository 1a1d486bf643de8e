package demo

import (
	"context"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// chartsProfile lacks a package in the sample history, and has just been mended.
const chartsProfile fleet.ProfileName = "charts"

// plotters are the chats that miss it.
var plotters = []chat{
	{globex, "hana", "Heat map of delivery delays", analysis, 27 * time.Minute, idles},
	{acme, "omar", "Violin plot of order sizes", analysis, 22 * time.Minute, idles},
	{initech, "grace", "Pair plot of the survey", analysis, 17 * time.Minute, idles},
	{globex, "viktor", "Margins by product line", analysis, 11 * time.Minute, idles},
	{acme, "nadia", "Weekly demand, as a chart", analysis, 6 * time.Minute, idles},
}

// The sample package is all that the script needs.
const plotScript = `# Sample data.
import seaborn

print("The chart is drawn.")
`

// beforeRollout returns the profiles as they were in the sample history.
func beforeRollout(profiles []fleet.Profile) []fleet.Profile {
	profiles = slices.Clone(profiles)
	for i := range profiles {
		if profile := &profiles[i]; profile.Name == chartsProfile {
			profile.Memory /= 2
			profile.Setup = "mkdir -p /tmp/packages"
			profile.Warm = 0
		}
	}
	return profiles
}

func (d *Demo) rolloutEvents(mended []fleet.Profile) (events []pastEvent) {
	for _, c := range plotters {
		events = append(events, d.chatEvent(c, c.began, d.plot))
	}
	return append(events, pastEvent{2 * time.Minute, func(ctx context.Context) error {
		settings := d.core.Config.InForce()
		settings.Profiles = mended
		reload := fleet.Event{Type: fleet.EventConfigReloaded, Actor: admin, Reason: "Put seaborn back in the charts profile"}
		return d.core.Config.Replace(ctx, settings, reload)
	}})
}

func (d *Demo) plot(ctx context.Context, c chat) error {
	if !d.canRun(c) {
		return nil
	}
	if err := d.putSession(ctx, c); err != nil {
		return err
	}
	if err := d.beginTurn(ctx, c, "Draw it for me"); err != nil {
		return err
	}
	if _, _, err := d.core.Sessions.Put(ctx, c.key(), fleet.SessionDetails{Profile: chartsProfile}, backend); err != nil {
		return err
	}
	if err := d.upload(ctx, c, text("sales.csv", "%s", chartedSales), text("plot.py", "%s", plotScript)); err != nil {
		return err
	}
	// -S hides the packages of the presenter's machine.
	return d.run(ctx, c, "head -n 3 sales.csv", "python3 -S plot.py")
}
