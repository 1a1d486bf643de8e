package testenv

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Root returns the top folder of the source.
func Root() string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "../../..")
}

// Reference fails unless a page of docs/reference has this title and text. With REGENERATE set, it writes the page.
func Reference(t testing.TB, name, title, text string) {
	t.Helper()
	path := filepath.Join(Root(), "docs/reference", name)
	text = "# " + title + "\n\n`task reference` writes this page from the code.\n\n" + strings.TrimSpace(text) + "\n"
	if os.Getenv("REGENERATE") != "" {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil { //nolint:gosec // It is documentation.
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile(path); string(stored) != text {
		t.Errorf("docs/reference/%s is not current: run `task reference` (%v)", name, err)
	}
}

var markdownCell = strings.NewReplacer("|", `\|`, "*", `\*`, "<", "&lt;", "$", `\$`, "\n", " ")

// Row returns a row of a table, whose first cell is code and whose others are plain text.
func Row(code string, texts ...string) string {
	row := "| `" + strings.ReplaceAll(code, "|", `\|`) + "`"
	for _, text := range texts {
		row += " | " + markdownCell.Replace(strings.TrimSpace(text))
	}
	return row + " |\n"
}
