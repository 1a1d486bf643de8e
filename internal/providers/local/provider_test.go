package local

import (
	"testing"

	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/providers/providertest"
)

func TestConformance(t *testing.T) {
	dir := t.TempDir()
	providertest.Run(t, providertest.Suite{Provider: open(t, dir), Reconnect: func() lifecycle.Provider { return open(t, dir) }})
}

func open(t testing.TB, dir string) *Provider {
	t.Helper()
	p, err := New(Options{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	return p
}
