package providertest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func conform(t *testing.T, p sandbox.Provider) {
	providertest.Run(t, providertest.Suite{Provider: p, Reconnect: func() sandbox.Provider { return p }, NoShell: true})
}

func TestMemoryConforms(t *testing.T) { conform(t, providertest.NewMemory()) }

func TestMemoryConformsWithoutReadsWhilePaused(t *testing.T) {
	memory := providertest.NewMemory()
	memory.Caps.ReadsWhilePaused = false
	conform(t, memory)
}

func TestMemoryCommandsRunOnTheFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := providertest.NewMemory()
		commands, start := providertest.CommandsIn(memory, create(t, memory, "a").ID), time.Now()
		result, err := commands.Exec(t.Context(), sandbox.Command{Line: "sleep 7200", Timeout: time.Hour})
		if err != nil || !result.TimedOut || time.Since(start) != time.Hour {
			t.Errorf("got %+v, %v after %s", result, err, time.Since(start))
		}
	})
}
