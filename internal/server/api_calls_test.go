package server_test

import (
	"archive/zip"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

// Each provider's own tests count what one of these calls costs it.
func TestZipFindAndRecursiveListingsMakeNoCallPerFile(t *testing.T) {
	t.Parallel()
	faults := providertest.NewFaulty(providertest.NewMemory())
	a := apiStart(t, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "memory", Provider: faults.Provider}}})
	var items []providertest.Item
	for i := range 100 {
		items = append(items, providertest.Dir(fmt.Sprint(i)), providertest.File(fmt.Sprintf("%d/%d.txt", i, i), "x"))
	}
	apiMust(t, a.Provider.Workspace(sandbox.ID(a.working(apiChat))).Import(t.Context(), providertest.TreeOf(items...)))
	support := a.Person("sam", auth.Support)
	wantZip := func(query string) {
		zipped := a.call("GET "+apiChat+"/zip"+query, "").Want(http.StatusOK).Body
		opened, err := zip.NewReader(strings.NewReader(zipped), int64(len(zipped)))
		apiMust(t, err)
		apiEqual(t, "entries in the zip", len(opened.File), len(items)+2)
	}
	for _, state := range []string{"running", "paused"} {
		for name, look := range map[string]func(){
			"a zip":     func() { wantZip("") },
			"a listing": func() { a.call("GET "+apiChat+"/files?recursive=true", "").Want(http.StatusOK, "/77/77.txt") },
			"a search": func() {
				support.Get("/sessions/acme/"+path.Base(apiChat)+"/files?q=77.txt").Want(http.StatusOK, "77%2F77.txt")
			},
		} {
			before := faults.Calls(providertest.AnyOp)
			look()
			if calls := faults.Calls(providertest.AnyOp) - before; calls == 0 || calls > 4 {
				t.Errorf("%s of a %s sandbox took %d calls", name, state, calls)
			}
		}
		a.ok("POST "+apiChat+"/pause", "")
	}
	wantZip("?archive=" + a.want(http.StatusCreated, "POST "+apiChat+"/checkpoints", "{}").text("id"))
}
