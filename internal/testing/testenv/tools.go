package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Tool returns the path of a script in a folder of tools/ whose packages are installed.
func Tool(t testing.TB, folder, script string) string {
	t.Helper()
	dir := filepath.Join(Root(), "tools", folder)
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		Missing(t, "the packages of tools/"+folder+" are not installed: run `task tools`")
	}
	return filepath.Join(dir, script)
}

// Python returns an interpreter that has all of the modules: Debian's, the one
// that .ci/run links as conda-python, or that on PATH.
func Python(t testing.TB, modules ...string) string {
	t.Helper()
	const findsAll = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))"
	for _, python := range []string{"/usr/bin/python3", "conda-python", "python3"} {
		if exec.CommandContext(t.Context(), python, append([]string{"-c", findsAll}, modules...)...).Run() == nil {
			return python
		}
	}
	Missing(t, "no Python has "+strings.Join(modules, " and ")+": see docs/development.md")
	return ""
}
