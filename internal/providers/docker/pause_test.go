package docker_test

import (
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/testenv"
)

func TestResumedSandboxes(t *testing.T) {
	scenarios{
		"stay running when the engine lags": stayRunning,
		"need no shell":                     needNoShell,
	}.run(t)
}

func stayRunning(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	caughtUp := b.delayEvents()
	must(t, errors.Join(b.p.Pause(t.Context(), b.id), b.p.Resume(t.Context(), b.id)))
	resumed := time.Now()
	caughtUp()
	b.waitForExit(b.launch("true"))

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
		return err == nil && remote.State == lifecycle.StateRunning
	})
}

// delayEvents holds up the engine's work on the container's events for two
// seconds, which it spends waiting for the output of a command's stray child.
func (b box) delayEvents() (caughtUp func()) {
	output := b.launch("sleep 60 &")
	time.Sleep(300 * time.Millisecond) // Only so that the command's exit comes first.
	return func() { b.waitForExit(output) }
}

// launch starts a command behind the provider's back.
func (b box) launch(line string) io.Reader {
	created, err := b.engine.Client.ExecCreate(b.t.Context(), string(b.id), client.ExecCreateOptions{Cmd: []string{"sh", "-c", line}, AttachStdout: true})
	must(b.t, err)
	attached, err := b.engine.Client.ExecAttach(b.t.Context(), created.ID, client.ExecAttachOptions{})
	must(b.t, err)
	b.t.Cleanup(attached.Close)
	return attached.Reader
}

func (b box) waitForExit(output io.Reader) {
	_, err := io.Copy(io.Discard, output)
	must(b.t, err)
}
