package db_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

// BenchmarkFailures compares 10,000,000 commands (a tenth of that with -short) with 100,000, through HTTP.
// The fleet runs 100,000 a day, so the large database holds a longer history.
func BenchmarkFailures(b *testing.B) {
	size := 10_000_000
	if testing.Short() {
		size /= 10
	}
	for name, empty := range map[string]func(testing.TB) *db.DB{"sqlite": dbtest.SQLite, "postgres": dbtest.Postgres} {
		b.Run(name, func(b *testing.B) {
			serve := func(commands int) *servertest.Client {
				d := empty(b)
				must(b, d.FillCommands(b.Context(), commands, noon))
				providers := []sandbox.NamedProvider{{Name: "memory", Provider: pt.NewMemory()}}
				app := servertest.Start(b, servertest.Options{DB: d, Providers: providers, Now: func() time.Time { return noon }})
				return app.Person("sam", "support")
			}
			small, large := serve(100_000), serve(size)
			for name, page := range map[string][2]string{
				"page":        {"/failures", "No module named"},
				"overview":    {"/", "No module named"},
				"error":       {"/sessions?q=package17", "found-failures"},
				"common_word": {"/sessions?q=python", "found-commands"},
				"rare_word":   {"/sessions?q=python+report4242.py", "report4242.py"},
			} {
				get := func(c *servertest.Client) func() error {
					return func() error {
						if reply := c.Get(page[0]); reply.Status != http.StatusOK || !strings.Contains(reply.Body, page[1]) {
							return fmt.Errorf("%s: %.300s", page[0], reply.Body)
						}
						return nil
					}
				}
				b.Run(name, func(b *testing.B) { againstSmall(b, get(small), get(large)) })
			}
		})
	}
}
