package docker_test

import (
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestResumedSandboxes(t *testing.T) {
	scenarios{
		"stay running when the engine lags": stayRunning,
		"need no shell":                     needNoShell,
	}.run(t)
}

func stayRunning(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	// The engine puts off the container's events for two seconds, while it waits for this child's output.
	caughtUp := b.launch("sh", "-c", "sleep 60 &")
	time.Sleep(300 * time.Millisecond) // Only so that the command's exit comes first.
	must(t, errors.Join(b.p.Pause(t.Context(), b.id), b.p.Resume(t.Context(), b.id)))
	resumed := time.Now()
	caughtUp()
	b.launch("true")()

	history := engine.Client.Events(t.Context(), client.EventsListOptions{
		Since: resumed.Format(time.RFC3339Nano), Until: time.Now().Format(time.RFC3339Nano),
		Filters: client.Filters{}.Add("container", string(b.id)),
	})
	var since []events.Action
	for ended := false; !ended; {
		select {
		case event := <-history.Messages:
			since = append(since, event.Action)
		case err := <-history.Err:
			ended = true
			equal(t, "the end of the events", err, io.EOF)
		}
	}
	if len(since) == 0 || slices.Contains(since, events.ActionPause) {
		t.Errorf("after Resume returned, the engine reported %q", since)
	}
}

func needNoShell(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	b.sh("rm /bin/sh")
	must(t, errors.Join(b.p.Pause(t.Context(), b.id), b.p.Resume(t.Context(), b.id)))
	// With no shell to wait for, the engine may still be catching up.
	testenv.Eventually(t, patience, "it runs", func() bool {
		remote, err := b.p.Get(t.Context(), b.id)
		return err == nil && remote.State == sandbox.StateRunning
	})
}
