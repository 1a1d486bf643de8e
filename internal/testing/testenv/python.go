package testenv

import (
	"os/exec"
	"testing"
)

// DataPython makes sure that a local sandbox has Node, and a Python with what analysts use.
func DataPython(t testing.TB) {
	t.Helper()
	const install = "apt-get install python3-pandas python3-matplotlib python3-ipython nodejs"
	Program(t, "/usr/bin/node", install)
	const finds = "import importlib.util as u; assert all(map(u.find_spec, ['pandas', 'matplotlib', 'IPython']))"
	if exec.CommandContext(t.Context(), Program(t, "/usr/bin/python3", install), "-c", finds).Run() != nil {
		Missing(t, "Python lacks a package: "+install)
	}
}
