package docker_test

import (
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Busybox is what Alpine images have, and dash with GNU's tools what Debian's have.
func TestConformance(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]func(*testing.T, *dockertest.Engine) docker.Options{
		"busybox as root": func(*testing.T, *dockertest.Engine) docker.Options { return docker.Options{} },
		"GNU as a user": func(t *testing.T, engine *dockertest.Engine) docker.Options {
			const image = "sandboard.invalid/gnu"
			engine.Import(t, image, dockertest.GNULayer(t))
			return docker.Options{Image: image, User: "agent"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine := dockertest.Start(t)
			opts := options(t, engine)
			t.Cleanup(func() { equal(t, "what is left", strings.Join(engine.Contents(t), ", "), "") })
			providertest.Run(t, providertest.Suite{
				Provider:  open(t, engine, opts),
				Reconnect: func() sandbox.Provider { return open(t, engine, opts) },
			})
		})
	}
}
