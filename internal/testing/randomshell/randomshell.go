// Package randomshell makes seeded shell commands that change a folder in the ways that a journal finds hard.
package randomshell

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Commands gives one command line after the other. Each may fail in part, and all stay in the working folder.
type Commands struct {
	random *rand.Rand
	// mapper is a command that takes a file and a text, and writes the text through a mapping.
	mapper string
}

// New returns the commands of a seed. With no mapper, none writes through a mapping.
func New(seed uint64, mapper string) *Commands {
	return &Commands{random: rand.New(rand.NewPCG(seed, 0)), mapper: mapper} //nolint:gosec // It must repeat.
}

func (c *Commands) pick(among ...string) string { return among[c.random.IntN(len(among))] }

// There are few names, so that commands meet each other's files.
func (c *Commands) folder() string {
	return c.pick("a", "a", "b", "a-b", "a/b", "a/b/c", "b/a", "'d e'")
}

func (c *Commands) file() string {
	return c.pick("", "", c.folder()+"/", c.folder()+"/") + c.pick("x", "y", "z.txt", "ü")
}

func (c *Commands) path() string { return c.pick(c.file(), c.file(), c.folder()) }

func (c *Commands) text() string { return fmt.Sprintf("%03d", c.random.IntN(1000)) }

// Next returns a line of one to three changes.
func (c *Commands) Next() string {
	var parts []string
	for range 1 + c.random.IntN(3) {
		parts = append(parts, c.change())
	}
	return "{ " + strings.Join(parts, "; ") + "; } 2>/dev/null"
}

func (c *Commands) change() string {
	file := c.file()
	folder := c.folder()
	changes := []string{
		fmt.Sprintf("echo %s > %s", c.text(), file),
		fmt.Sprintf("echo %s > %s", c.text(), file),
		fmt.Sprintf("echo %s >> %s", c.text(), file),
		fmt.Sprintf("mkdir -p %s && echo %s > %[1]s/x", folder, c.text()),
		fmt.Sprintf("mkdir -p %s && echo %s > %[1]s/y", folder, c.text()),
		fmt.Sprintf("mkdir -p %s && for i in $(seq 90); do echo $i > %[1]s/many$i; done", folder),
		fmt.Sprintf("mv %s %s", folder, c.folder()),
		fmt.Sprintf("mv %s %s", c.path(), c.path()),
		fmt.Sprintf("mv %s swap && { mv %s %[1]s; mv swap %[2]s; }", folder, c.folder()),
		fmt.Sprintf("cp -R %s %s", folder, c.pick("copy", "b/copy")),
		fmt.Sprintf("rm -rf %s", c.pick(c.path(), "copy", "swap")),
		fmt.Sprintf("rm -rf %s && mkdir %[1]s", c.path()),
		fmt.Sprintf("rm -rf %s && echo %s > %[1]s", folder, c.text()),
		fmt.Sprintf("ln -sfn %s %s", c.pick("x", "a", "nowhere"), file),
		fmt.Sprintf("ln -f %s %s", file, c.file()),
		fmt.Sprintf("ln %s other && echo %s >> other; rm -f other", file, c.text()),
		fmt.Sprintf("chmod %s %s", c.pick("700", "755", "775"), c.path()),
		fmt.Sprintf("[ -f %s ] && chmod %s %[1]s", file, c.pick("600", "644")),
		fmt.Sprintf("[ -f %s ] && cp -p %[1]s was && echo %s > %[1]s && touch -r was %[1]s; rm -f was", file, c.text()),
		fmt.Sprintf("[ -f %s ] && sed -i s/1/2/ %[1]s", file),
		fmt.Sprintf("true > %s", file),
	}
	if c.mapper != "" {
		mapped := fmt.Sprintf("[ -s %s ] && %s %[1]s %[3]s", file, c.mapper, c.text())
		changes = append(changes, mapped, mapped)
	}
	return c.pick(changes...)
}
