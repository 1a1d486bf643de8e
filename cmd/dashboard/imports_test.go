package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/sandboard/sandboard"

// belowEngine are the packages of types. Each may import only those before it.
var belowEngine = []string{"errs", "span", "ident", "workspace", "journal", "process", "cell", "failure", "outbound", "sandbox", "fleet"}

// engineLayers are the engine's packages, under internal/lifecycle. Each may import only those listed for it.
var engineLayers = map[string][]string{
	"/phrase":     {},
	"/background": {},
	"/settings":   {"/phrase"},
	"":            {"/phrase", "/background", "/settings"},
	"/proxy":      {"/background", "/settings", ""},
	"/work":       {"/phrase", "/background", "/settings", "", "/proxy"},
	"/failures":   {"/settings", "", "/proxy"},
	"/pool":       {"/background", "/settings", "", "/work"},
	"/builds":     {"/phrase", "/background", "/settings", "", "/work", "/pool"},
	"/plans":      {"/phrase", "/background", "/settings", ""},
	"/selftest":   {"/phrase", "/background", "/settings", ""},
	"/e2bcompat":  {"/phrase", "/background", "/settings", "", "/work"},
	"/engine":     {"/background", "/settings", "", "/proxy", "/work", "/failures", "/pool", "/builds", "/plans", "/selftest", "/e2bcompat"},
}

var engineUsers = []string{"/cmd", "/internal/app", "/internal/demo"}

// layer returns a package's place in belowEngine, or -1.
func layer(pkg string) int {
	return slices.Index(belowEngine, strings.TrimPrefix(pkg, module+"/internal/"))
}

func within(pkg, dir string) bool { return pkg == dir || strings.HasPrefix(pkg, dir+"/") }

// testSupport reports whether a package exists for tests only. The provider check is part of the product.
func testSupport(pkg string) bool {
	ofTests := strings.HasSuffix(pkg, "test") && path.Base(pkg) != "selftest"
	return within(pkg, module+"/internal/testing") || within(pkg, module) && ofTests
}

// brokenRule returns the rule that forbids an import, or "".
func brokenRule(from, to string) string {
	const internal = module + "/internal/"
	const core = internal + "lifecycle"
	switch {
	case within(to, "github.com/labstack/echo") && !within(from, internal+"server"):
		return "only server imports echo"
	case testSupport(from):
		return ""
	case testSupport(to):
		return "test support stays out of the binary"
	case within(from, core) && within(to, core):
		if !slices.Contains(engineLayers[strings.TrimPrefix(from, core)], strings.TrimPrefix(to, core)) {
			return "a package of the engine imports only those below it"
		}
	case to == core:
		return "only the engine's own packages import its core"
	case within(from, core) && within(to, module) && layer(to) < 0:
		return "lifecycle imports only the packages of types"
	case layer(from) >= 0 && within(to, module) && (layer(to) < 0 || layer(to) > layer(from)):
		return "a package of types imports only those below it"
	case within(to, internal+"lifecycle") && !slices.ContainsFunc(engineUsers, func(dir string) bool { return within(from, module+dir) }):
		return "only app, demo and cmd import the engine"
	case within(from, internal+"providers") && within(to, internal+"fleet"):
		return "providers know of sandboxes, not of sessions"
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
		t.Errorf("the walk missed the engine, and saw only %v", checked)
	}
}
