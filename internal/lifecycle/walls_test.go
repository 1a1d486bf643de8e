package lifecycle_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// inspect visits every node of the source files that match a pattern, but for tests.
func inspect(t *testing.T, pattern string, visit func(file string, at token.Position, node ast.Node)) {
	t.Helper()
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("%s matches %v: %v", pattern, files, err)
	}
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		positions := token.NewFileSet()
		source, err := parser.ParseFile(positions, file, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(source) {
			visit(file, positions.Position(node.Pos()), node)
		}
	}
}

// changesBinding reports whether an assignment's target is part of a session's binding.
func changesBinding(target ast.Expr) bool {
	field, ok := target.(*ast.SelectorExpr)
	if !ok {
		return false
	}
	if slices.Contains([]string{"Epoch", "Generation", "LastSandbox", "Doing"}, field.Sel.Name) {
		return true
	}
	// Other types have fields of these names too.
	ofSession := slices.Contains([]string{"c.session", "ch.session", "s"}, types.ExprString(field.X))
	return ofSession && slices.Contains([]string{"Sandbox", "Provider", "Loss", "Attempt", "Ended"}, field.Sel.Name)
}

func TestOnlyOneFileChangesABindingOrAnEpoch(t *testing.T) {
	found := 0
	inspect(t, "*.go", func(file string, at token.Position, node ast.Node) {
		var targets []ast.Expr
		switch statement := node.(type) {
		case *ast.AssignStmt:
			targets = statement.Lhs
		case *ast.IncDecStmt:
			targets = append(targets, statement.X)
		}
		if !slices.ContainsFunc(targets, changesBinding) {
			return
		}
		found++
		if file != "binding.go" {
			t.Errorf("%s changes a binding: use a transition of binding.go, or add one there", at)
		}
	})
	if found == 0 {
		t.Error("the test no longer recognises the changes in binding.go")
	}
}

func TestOnlyTheCoreCanOpenATransaction(t *testing.T) {
	inspect(t, "*/*.go", func(file string, at token.Position, node ast.Node) {
		name, ok := node.(*ast.SelectorExpr)
		// The engine's options take the database, to hand it to the core.
		if !ok || file == filepath.Join("engine", "engine.go") {
			return
		}
		if slices.Contains([]string{"fleet.Tx", "fleet.Store", "fleet.Updater", "fleet.Lease"}, types.ExprString(name)) {
			t.Errorf("%s names %s: add a verb to the core instead", at, types.ExprString(name))
		}
	})
}
