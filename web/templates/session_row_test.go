package templates

import (
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

func TestAKeptRowIsTheRowThatWouldBeDrawn(t *testing.T) {
	now := time.Now()
	session := fleet.Session{Key: fleet.SessionKey{Tenant: "acme", ID: "chat"}, Created: now, LastActive: now}
	session.Hold.Until = now.Add(time.Minute)
	seen := map[string]bool{}
	for _, role := range []auth.Role{auth.Admin, auth.Viewer} {
		for _, frame := range []Frame{{Now: now}, {Now: now, Base: "/ops"}, {Now: now.Add(time.Hour)}, {Now: now.Add(2 * time.Hour)}} {
			ctx := auth.With(WithFrame(t.Context(), frame), auth.Principal{Grant: auth.Grant{Role: role, Scope: fleet.AllTenants()}})
			row := listedSessionOf(ctx, session, fleet.Usage{})
			var kept, fresh strings.Builder
			if err := sessionRows.of(row).Render(ctx, &kept); err != nil {
				t.Fatal(err)
			}
			if err := sessionRow(row).Render(ctx, &fresh); err != nil {
				t.Fatal(err)
			}
			if kept.String() != fresh.String() || seen[kept.String()] {
				t.Errorf("for %s in %+v, the row is\n%s\nand should be\n%s", role, frame, &kept, &fresh)
			}
			seen[kept.String()] = true
		}
	}
}
