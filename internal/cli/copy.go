package cli

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"

	"github.com/sandboard/sandboard/internal/client"
	"github.com/sandboard/sandboard/internal/workspace"
)

type copyCommand struct {
	From       string `arg:"" predictor:"file" help:"A path here, or TENANT/SESSION:PATH. A folder that ends in /. stands for what it holds."`
	To         string `arg:"" predictor:"file" help:"The same, on the other side. A folder that exists, or ends in a slash, is copied into."`
	Checkpoint string `env:"-" placeholder:"ID" help:"Copy out of this checkpoint."`
	Reason     string `env:"-" placeholder:"TEXT" help:"Why you look, for the audit."`
	Server
}

// Help adds to what --help says.
func (copyCommand) Help() string {
	return "A session's PATH starts at /workspace. Copying out wakes nothing: without a live sandbox it reads the newest checkpoint, and says so."
}

// remote is TENANT/SESSION:PATH.
type remote struct {
	session
	typed string
	path  workspace.Path
}

// parseRemote takes anything that does not fit for a path here. A session's id may itself have a colon.
func parseRemote(typed string) (r remote, isRemote bool, err error) {
	cut := strings.Index(typed, ":/")
	if tenant, rest, _ := strings.Cut(typed, "/"); cut <= len(tenant) || strings.Contains(typed[len(tenant)+1:cut], "/") {
		id, _, _ := strings.Cut(rest, "/")
		cut = len(tenant) + 1 + strings.LastIndex(id, ":")
	}
	isRemote = cut < len(typed) && typed[cut] == ':' && r.UnmarshalText([]byte(typed[:cut])) == nil
	if !isRemote {
		return remote{}, false, nil
	}
	r.typed = typed[cut+1:]
	r.path, err = workspace.ParseRelative(r.typed)
	return r, true, err
}

func (r remote) String() string { return r.session.String() + ":" + string(r.path) }

func meansContents(typed string) bool {
	return typed == "" || typed == "." || strings.HasSuffix(typed, "/.")
}

type entry struct {
	Type       workspace.EntryType `json:"type"`
	Size       int64               `json:"size"`
	Mode       string              `json:"mode"`
	Checkpoint string              `json:"checkpoint_id"`
	Saved      time.Time           `json:"saved"`
}

// copied is the result, and what --json prints.
type copied struct {
	To         string `json:"to"`
	Files      int    `json:"files"`
	Bytes      int64  `json:"bytes"`
	Checkpoint string `json:"checkpoint_id,omitempty"`
}

// transfer is one copy under way.
type transfer struct {
	copyCommand
	server *client.Client
	to     Streams
}

func (c copyCommand) Run(ctx context.Context, to Streams) error {
	source, fromSession, sourceErr := parseRemote(c.From)
	target, toSession, targetErr := parseRemote(c.To)
	switch {
	case sourceErr != nil || targetErr != nil:
		return cmp.Or(sourceErr, targetErr)
	case fromSession == toSession || c.From == "" || c.To == "":
		return errors.New("one side must be TENANT/SESSION:PATH, and the other a path here. Begin a path here with ./ if it has a colon")
	case toSession && c.Checkpoint != "":
		return errors.New("--checkpoint is only for copying out: a checkpoint cannot be changed")
	}
	server, err := c.connect()
	if err != nil {
		return err
	}
	var done copied
	if t := (transfer{c, server, to}); fromSession {
		done, err = t.download(ctx, source)
	} else {
		done, err = t.upload(ctx, target)
	}
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(to.Out, done)
	}
	to.note("Copied %s, %s, to %s", english.Plural(done.Files, "file", ""), humanize.IBytes(uint64(max(done.Bytes, 0))), done.To)
	return nil
}

func (t transfer) stat(ctx context.Context, r remote, archive string) (entry, error) {
	query := url.Values{"path": {string(r.path)}, "archive": {archive}}
	found, err := client.Call[entry](ctx, t.server, client.Request{Path: r.session.path() + "/stat", Query: query})
	return found.Value, err
}

// progress counts what is written to it, on a terminal. A size below zero is unknown.
func (t transfer) progress(size int64) progress {
	if terminalWidth(t.to.Err) == 0 {
		return progress{}
	}
	return progress{progressbar.NewOptions64(cmp.Or(size, -1),
		progressbar.OptionSetWriter(t.to.Err),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)}
}

type progress struct{ bar *progressbar.ProgressBar }

// Write never fails, since a file that grows must not stop its own copy.
func (p progress) Write(data []byte) (int, error) {
	if p.bar != nil {
		_ = p.bar.Add(len(data))
	}
	return len(data), nil
}

func (p progress) end() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
