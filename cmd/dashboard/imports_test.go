package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/sandboard/sandboard"

func within(pkg, dir string) bool { return pkg == dir || strings.HasPrefix(pkg, dir+"/") }

// testSupport reports whether a package exists for tests only.
func testSupport(pkg string) bool {
	return within(pkg, module) && (strings.HasSuffix(pkg, "test") || path.Base(pkg) == "testenv")
}

// brokenRule returns the rule that forbids an import, or "".
func brokenRule(from, to string) string {
	const internal = module + "/internal/"
	switch {
	case within(to, "github.com/labstack/echo") && !within(from, internal+"server"):
		return "only server imports echo"
	case testSupport(from):
		return ""
	case testSupport(to):
		return "test support stays out of the binary"
	case within(from, internal+"lifecycle") && within(to, module):
		return "lifecycle imports nothing of ours"
	case within(to, internal+"providers") && !within(from, internal+"providers") && !within(from, module+"/cmd"):
		return "only cmd imports providers"
	case (to == "database/sql" || within(to, "github.com/jmoiron/sqlx")) && !within(from, internal+"db"):
		return "all SQL is in db"
	}
	return ""
}

// The test reads the sources itself, so that go test reruns it when they change.
func TestImportsFollowTheArchitecture(t *testing.T) {
	const root = "../.."
	checked := map[string]bool{}
	visit := func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from := module + strings.TrimPrefix(filepath.Dir(file), root)
		checked[from] = true
		for _, spec := range source.Imports {
			to, _ := strconv.Unquote(spec.Path.Value) // The parser has checked the quotes.
			if rule := brokenRule(from, to); rule != "" {
				t.Errorf("%s imports %s, but %s", file, to, rule)
			}
		}
		return nil
	}
	for _, dir := range []string{"cmd", "internal", "web"} {
		if err := filepath.WalkDir(filepath.Join(root, dir), visit); err != nil {
			t.Fatal(err)
		}
	}
	if !checked[module+"/internal/lifecycle"] {
		t.Errorf("the walk missed the core, and saw only %v", checked)
	}
}
