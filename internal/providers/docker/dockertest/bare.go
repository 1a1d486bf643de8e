package dockertest

import (
	"io"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// TimeBareRun returns how long the calls of docker run take, without the start of that program.
func (e *Engine) TimeBareRun(t testing.TB) time.Duration {
	t.Helper()
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	began := time.Now()
	made, err := e.Client.ContainerCreate(ctx, client.ContainerCreateOptions{
		Config:     &container.Config{Image: Image, Cmd: []string{"echo", "first"}},
		HostConfig: &container.HostConfig{NetworkMode: "none"},
	})
	check(err)
	attached, err := e.Client.ContainerAttach(ctx, made.ID, client.ContainerAttachOptions{Stream: true, Stdout: true})
	check(err)
	defer attached.Close()
	exit := e.Client.ContainerWait(ctx, made.ID, client.ContainerWaitOptions{Condition: container.WaitConditionNextExit})
	_, err = e.Client.ContainerStart(ctx, made.ID, client.ContainerStartOptions{})
	check(err)
	_, err = io.Copy(io.Discard, attached.Reader)
	check(err)
	select {
	case <-exit.Result:
	case err := <-exit.Error:
		check(err)
	}
	took := time.Since(began)
	_, err = e.Client.ContainerRemove(ctx, made.ID, client.ContainerRemoveOptions{Force: true})
	check(err)
	return took
}
