package db_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

// fillUsage spreads the sessions over the 30 days up to noon.
var fillUsage = []string{
	`INSERT INTO session_usage SELECT tenant, id, {today} - n * 104729 % 30 * 86400000000000, user_name, n * 7919 % 7200000, n * 7919 % 7200000 / 3.6e7 FROM sessions`,
	`INSERT INTO user_usage SELECT tenant, user_name, day, SUM(running), SUM(cost) FROM session_usage GROUP BY 1, 2, 3`,
	`INSERT INTO usage_days SELECT day, u.tenant, provider, SUM(running), 0, 0, SUM(cost), 0, 0, 1000000
		FROM session_usage u JOIN sessions s ON s.tenant = u.tenant AND s.id = u.session GROUP BY 1, 2, 3`,
	`INSERT INTO meters SELECT n, provider, sandbox, tenant, id, user_name, 'running', 0.1, {today} FROM sessions WHERE state = 'running'`,
	`INSERT INTO usage_rates (tenant, provider, as_of, running, cost) SELECT tenant, provider, {today}, COUNT(*), COUNT(*) * 100000000 FROM meters GROUP BY 1, 2`,
}

// tenantPages times whole pages, through HTTP.
func tenantPages(b *testing.B, small, large installation) {
	var apps []*servertest.App
	for _, in := range []installation{small, large} {
		for _, statement := range fillUsage {
			must(b, in.Exec(b.Context(), strings.ReplaceAll(statement, "{today}", fmt.Sprint(fleet.DayOf(noon).UnixNano()))))
		}
		must(b, in.Analyze(b.Context()))
		apps = append(apps, servertest.Start(b, servertest.Options{DB: in.DB, Now: func() time.Time { return noon }}))
	}
	for name, path := range map[string]string{"all": "/tenants", "one": "/tenants/tenant-3"} {
		b.Run("tenants/"+name, func(b *testing.B) {
			open := func(app *servertest.App) func() error {
				return func() error {
					app.Admin.Get(path).Want(http.StatusOK, "tenant-3", "Estimated cost")
					return nil
				}
			}
			againstSmall(b, open(apps[0]), open(apps[1]))
		})
	}
}
