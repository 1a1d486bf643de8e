package reload

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	lookEvery   = time.Second
	reportEvery = 5 * time.Second
	// goneAfter is how long a replica that was killed is still listed.
	goneAfter = 4 * reportEvery
)

// Run tells the other replicas which file is in force here, and follows their reloads, until ctx ends.
func (r *Reloader) Run(ctx context.Context) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		r.look(ctx)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookEvery)
			defer cancel()
			_ = r.DB.Withdraw(leaving, r.self.ID) // It is forgotten soon anyway.
			return
		}
	}
}

// look follows a reload only if this replica has the very same file. That may arrive
// later, as a ConfigMap does, and a file that differs was not what the admin applied.
func (r *Reloader) look(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if onDisk := config.DigestOf(r.Path()); onDisk != r.self.OnDisk {
		r.self.OnDisk, r.self.Refused, r.self.Seen = onDisk, "", time.Time{}
	}
	if time.Since(r.self.Seen) >= reportEvery {
		r.report(ctx)
	}
	if r.self.OnDisk == r.self.InForce {
		return
	}
	others, _ := r.Replicas(ctx) // The next look asks again.
	for _, other := range others {
		if other.Reloaded && other.InForce == r.self.OnDisk && other.Loaded.After(r.followed) && other.Loaded.After(r.self.Loaded) {
			r.followed = other.Loaded
			event := fleet.Event{Type: fleet.EventConfigFollowed, Actor: fleet.Actor{Name: fleet.ActorSystem}, Reason: "on " + r.self.Host}
			if err := r.reload(ctx, event); err != nil {
				r.Logger.Warn("could not follow another replica's reload", "error", err)
			}
			return
		}
	}
}

func (r *Reloader) report(ctx context.Context, news ...fleet.Event) {
	r.self.Seen = time.Now()
	if err := r.DB.Report(ctx, r.self, r.self.Seen.Add(-goneAfter), news...); err != nil && ctx.Err() == nil {
		r.Logger.Warn("could not tell the database which configuration is in force", "error", err)
	}
}

// Replicas lists the servers that run on this database.
func (r *Reloader) Replicas(ctx context.Context) (fleet.Replicas, error) {
	return r.DB.Replicas(ctx, time.Now().Add(-goneAfter))
}
