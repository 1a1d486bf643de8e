package main

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/sandboard/sandboard/internal/secret"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func describeFlag(flag *kong.Flag) string {
	name, help := flag.Summary(), flag.Help
	if flag.Tag.Negatable != "" {
		name = "--[no-]" + flag.Name
	}
	if flag.Default != "" {
		help += " Default: " + flag.Default + "."
	}
	if flag.Required {
		help += " Required."
	}
	return testenv.Row(name, help)
}

const argumentsHeading = "\n| Takes | Meaning |\n|---|---|\n"

func describeCommand(command *kong.Node) string {
	text := "\n### " + command.Name + "\n\n" + strings.TrimSpace(command.Help+" "+command.Detail) + "\n"
	var rows string
	for _, argument := range command.Positional {
		rows += testenv.Row(argument.Summary(), argument.Help)
	}
	for _, flag := range command.Flags {
		if flag.Name != "url" && flag.Name != "json" {
			rows += describeFlag(flag)
		}
	}
	if rows != "" {
		text += argumentsHeading + rows
	}
	return text
}

func TestTheReferenceIsCurrent(t *testing.T) {
	model := newParser(&commandLine{}).Model
	text := "## Flags of the server\n\nEach has a variable, such as `SANDBOARD_PUBLIC_URL` for `--public-url`. The flag wins, and an empty variable means the default.\n" + argumentsHeading
	for _, flag := range model.Flags {
		if isServerFlag(flag) {
			text += describeFlag(flag)
		}
	}
	text += testenv.Row("$"+adminTokenVariable, "The token of an admin of all tenants. Secrets have no flag, since others can read a command line.") +
		testenv.Row("$"+secret.Variable, "The secret key, of 32 characters or more. Default: "+secret.FileName+" in --data.") +
		testenv.Row("$"+secret.SecondVariable, "A key that is accepted too, during a rotation.")
	for _, client := range []bool{false, true} {
		text += map[bool]string{
			false: "\n## Commands that run a server, or use its data\n",
			true:  "\n## Commands that call a server\n\nThey call `--url` or `$SANDBOARD_URL` with `$SANDBOARD_TOKEN`, and take `--json`.\n",
		}[client]
		for _, command := range model.Children {
			if isClient(command) == client {
				text += describeCommand(command)
			}
		}
	}
	testenv.Reference(t, "commands.md", "Commands and flags", text)
}

var (
	docLink    = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)
	docHeading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^a-z0-9 _-]`)
)

func hasAnchor(page []byte, anchor string) bool {
	return slices.ContainsFunc(docHeading.FindAllSubmatch(page, -1), func(heading [][]byte) bool {
		return strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(string(heading[1])), ""), " ", "-") == anchor
	})
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	root := os.DirFS(testenv.Root())
	var pages []string
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		found, _ := fs.Glob(root, pattern) // The patterns are well formed.
		pages = append(pages, found...)
	}
	for _, page := range pages {
		text, _ := fs.ReadFile(root, page)
		for _, link := range docLink.FindAllStringSubmatch(string(text), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			if content, err := fs.ReadFile(root, target); err != nil || link[2] != "" && !hasAnchor(content, link[2]) {
				t.Errorf("%s links to %s, which is not there", page, link[0][1:])
			}
		}
	}
	if len(pages) < 10 {
		t.Errorf("only %q were read", pages)
	}
}
