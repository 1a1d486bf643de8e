package builds

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// linkHome makes /home/user the workspace, which belongs to the sandbox's usual user. Later steps read that owner from it.
const linkHome = `set -e
mkdir -p /workspace /home
if [ -d ` + process.Home + ` ] && [ ! -L ` + process.Home + ` ]; then cp -a ` + process.Home + `/. /workspace/; fi
rm -rf ` + process.Home + `
ln -s /workspace ` + process.Home + `
chown -hR "$owner" /workspace`

// makeFolder gives the usual user the folders that it has to make.
const makeFolder = `folder() {
	[ -d "$1" ] && return
	folder "$(dirname "$1")"
	mkdir "$1"
	chown "$owner" "$1"
}
case $owner in ""|user|user:user) owner=$(stat -c %u:%g /workspace) ;; esac
`

// staging is where an upload is unpacked.
const staging = workspace.Root + "/.sandboard-copy"

// copyFiles copies a folder's content, as a Dockerfile's COPY does.
const copyFiles = `set -e
` + makeFolder + `
mkdir -p ` + string(staging) + `
chown -hR "$owner" ` + string(staging) + `
[ -z "$mode" ] || chmod -R "$mode" ` + string(staging) + `
if [ -d "$from" ] && [ ! -L "$from" ]; then
	folder "$to"
	find "$from" -mindepth 1 -maxdepth 1 -exec sh -c 'cp -a "$@" "$0"/' "$to" {} +
else
	case $to in */) folder "${to%/}" ;; *) folder "$(dirname "$to")" ;; esac
	cp -a "$from" "$to"
fi
rm -rf ` + string(staging)

// script puts variables before a script, so that no value is ever read as code.
func script(text string, variables ...string) string {
	var head strings.Builder
	for pair := range slices.Chunk(variables, 2) {
		head.WriteString(pair[0] + "=" + sandbox.Quote(pair[1]) + "\n")
	}
	return "PATH=/usr/sbin:/usr/bin:/sbin:/bin\n" + head.String() + text
}

func (r *builder) prepareBase(ctx context.Context, start base) (err error) {
	r.log.say(fleet.LogInfo, "FROM "+sandbox.ImageTitle(start.image))
	r.image, err = r.provider.Builder.Image(ctx, start.image, func(note string) { r.log.say(fleet.LogInfo, note) })
	if err != nil || sandbox.IsBuilt(start.image) {
		return err
	}
	err = r.cached(ctx, "", layer{Line: linkHome}, func(name string) error {
		owner, err := r.usualUser(ctx)
		if err != nil {
			return err
		}
		return r.commit(ctx, layer{User: sandbox.RootUser, Line: script(linkHome, "owner", owner)}, name)
	})
	if err != nil || start.setup == "" {
		return err
	}
	return r.add(ctx, "The setup of profile "+string(r.parent.Name), layer{Line: start.setup, Env: r.env()})
}

func (r *builder) usualUser(ctx context.Context) (owner string, _ error) {
	err := r.borrow(ctx, &sandbox.BuildStep{}, func(ctx context.Context, in sandbox.Ref) error {
		result, err := sandbox.Run(ctx, r.provider.Hosts.Host(in.ID), sandbox.Command{Line: script(`echo "$(id -u):$(id -g)"`)})
		owner = strings.TrimSpace(string(result.Stdout))
		return err
	})
	return owner, err
}

func (r *builder) apply(ctx context.Context, step fleet.Instruction) error {
	first := arg(step, 0)
	title := string(step.Type) + " " + first
	switch step.Type {
	case fleet.InstructionRun:
		return r.add(ctx, title, layer{User: userOf(cmp.Or(arg(step, 1), r.user)), Line: r.inDir(first), Env: r.env()})
	case fleet.InstructionCopy:
		line := script(copyFiles,
			"from", path.Join(string(staging), path.Clean("/"+beforePattern(first))),
			"to", r.resolve(arg(step, 1)),
			"owner", cmp.Or(arg(step, 2), r.user),
			"mode", arg(step, 3))
		return r.add(ctx, title+" "+arg(step, 1), layer{User: sandbox.RootUser, Line: line, Files: step.Files})
	case fleet.InstructionWorkdir:
		dir := workspace.Path(path.Clean(r.resolve(first)))
		r.launch.Dir = dir
		line := script("set -e\n"+makeFolder+`folder "$to"`, "to", string(dir), "owner", r.user)
		return r.add(ctx, title, layer{User: sandbox.RootUser, Line: line})
	case fleet.InstructionEnv:
		r.setEnv(step.Args)
		return sandbox.CheckEnv(r.env())
	default:
		r.user = first
		r.log.say(fleet.LogInfo, title)
		return nil
	}
}

// setEnv lets a value name other variables, as in PATH=/opt/bin:$PATH. It logs no value.
func (r *builder) setEnv(pairs []string) {
	known := settings.Overlay(r.image.Env, r.launch.Env)
	for pair := range slices.Chunk(pairs, 2) {
		value := os.Expand(pair[1], func(name string) string {
			if value, found := known[name]; found {
				return value
			}
			return "$" + name // It may be part of a password.
		})
		r.launch.Env = settings.Overlay(r.launch.Env, map[string]string{pair[0]: value})
		r.log.say(fleet.LogInfo, "ENV "+pair[0])
	}
}

func (r *builder) env() map[string]string { return settings.Overlay(r.parent.Env, r.launch.Env) }

// userOf takes E2B's own user for the sandbox's usual one.
func userOf(name string) string {
	switch name {
	case "user":
		return ""
	case "root":
		return sandbox.RootUser
	}
	return name
}

// resolve keeps a last slash, which says that a destination is a folder.
func (r *builder) resolve(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return string(cmp.Or(r.launch.Dir, process.Home)) + "/" + name
}

func (r *builder) inDir(line string) string {
	if r.launch.Dir == "" || line == "" {
		return line
	}
	return "cd " + sandbox.Quote(string(r.launch.Dir)) + " || exit\n" + line
}

// beforePattern returns the folders before a source's first wildcard. The client has uploaded only what matches.
func beforePattern(source string) string {
	if i := strings.IndexAny(source, "*?[{"); i >= 0 {
		return path.Dir(source[:i] + "x")
	}
	return source
}
