package db

import (
	"path/filepath"
	"testing"

	"github.com/sandboard/sandboard/internal/fleet"
)

func TestAnUpgradeFoldsWhatEarlierReleasesStored(t *testing.T) {
	t.Parallel()
	ctx, opts := t.Context(), Options{Database: filepath.Join(t.TempDir(), "old.db")}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	e, err := connect(ctx, opts)
	must(err)
	must(e.migrateTo(ctx, 17))
	old := &DB{engine: e}
	must(old.Fill(ctx, 1, 0))
	must(old.Exec(ctx, "UPDATE session_text SET body = 'jose\u0301'"))
	must(old.Exec(ctx, `INSERT INTO user_usage (tenant, user_name, day, running, cost) VALUES ('acme', 'Éva', 1, 5, 0), ('acme', 'éva', 1, 2, 0)`))
	must(e.close())

	d, err := Open(ctx, opts)
	must(err)
	defer d.Close()
	if page, err := d.Sessions(ctx, fleet.AllTenants(), SessionQuery{SessionFilter: fleet.SessionFilter{Text: "Jos\u00e9"}}); len(page.Items) != 1 {
		t.Errorf("the search gave %v, %v", page, err)
	}
	if ran, err := d.Number(ctx, "SELECT MIN(running) FROM user_usage"); ran != 7 {
		t.Errorf("the user ran for %d, %v", ran, err)
	}
}
