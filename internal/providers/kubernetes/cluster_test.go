package kubernetes_test

import (
	"testing"

	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// TestOnACluster gives each test a namespace of one real cluster.
func TestOnACluster(t *testing.T) {
	t.Parallel()
	cluster := kubetest.Start(t)
	for name, test := range map[string]func(*testing.T, site){
		"Conformance": conforms,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, site{cluster, cluster.Namespace(t)})
		})
	}
}

func conforms(t *testing.T, s site) {
	opts := kubernetes.Options{Guest: guesttest.Binaries(t)}
	t.Cleanup(func() { s.expectContents(t) })
	providertest.Run(t, providertest.Suite{Provider: s.open(t, opts), Reconnect: func() sandbox.Provider { return s.open(t, opts) }, Parallel: true})
}
