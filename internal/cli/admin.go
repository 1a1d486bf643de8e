package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/client"
)

type suspendCommand struct {
	Target      string `arg:"" predictor:"session" help:"TENANT/SESSION, or TENANT with --user or --whole-tenant."`
	User        string `env:"-" placeholder:"NAME" help:"All of this user's sessions in the tenant."`
	WholeTenant bool   `env:"-" help:"Every session of the tenant."`
	Reason      string `env:"-" required:"" placeholder:"TEXT" help:"Why, for the history and the audit."`
	Server
}

type suspension struct {
	ID      string    `json:"id,omitempty"`
	Tenant  string    `json:"tenant"`
	User    string    `json:"user,omitempty"`
	Session string    `json:"session,omitempty"`
	Reason  string    `json:"reason"`
	By      string    `json:"by,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

func (s suspension) whom() string {
	switch {
	case s.Session != "":
		return s.Tenant + "/" + s.Session
	case s.User != "":
		return s.User + " in " + s.Tenant
	}
	return "all of " + s.Tenant
}

func (c suspendCommand) Run(ctx context.Context, to Streams) error {
	asked := suspension{User: strings.TrimSpace(c.User), Reason: c.Reason}
	asked.Tenant, asked.Session, _ = strings.Cut(c.Target, "/")
	// A script's empty variable must not widen a suspension to the whole tenant.
	named := slices.DeleteFunc([]bool{asked.Session != "", asked.User != "", c.WholeTenant}, func(given bool) bool { return !given })
	if len(named) != 1 {
		return errors.New("say whom to suspend, in one way: TENANT/SESSION, TENANT --user NAME, or TENANT --whole-tenant")
	}
	server, err := c.connect()
	if err != nil {
		return err
	}
	made, err := client.Post[suspension](ctx, server, "/suspensions", asked)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(to.Out, made)
	}
	_, err = fmt.Fprintf(to.Out, "Suspended %s. To undo that: dashboard lift %s\n", oneLine(made.Value.whom()), oneLine(made.Value.ID))
	return err
}

type liftCommand struct {
	ID     string `arg:"" optional:"" help:"The suspension. Without it, those in force are listed."`
	Reason string `env:"-" placeholder:"TEXT" help:"Why, for the history and the audit."`
	Server
}

func (c liftCommand) Run(ctx context.Context, to Streams) error {
	server, err := c.connect()
	if err != nil {
		return err
	}
	if c.ID == "" {
		return c.list(ctx, server, to)
	}
	lift := client.Request{Method: http.MethodDelete, Path: "/suspensions/" + url.PathEscape(c.ID), Query: url.Values{"reason": {c.Reason}}}
	if _, err := client.Call[struct{}](ctx, server, lift); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(to.Out, map[string]string{"lifted": c.ID})
	}
	_, err = fmt.Fprintln(to.Out, "Lifted. Frozen processes go on at each sandbox's next use.")
	return err
}

func (c liftCommand) list(ctx context.Context, server *client.Client, to Streams) error {
	list, err := client.Collect[suspension](ctx, server, "/suspensions", url.Values{}, 0)
	if err != nil {
		return err
	}
	return table[suspension]{
		heading: []string{"ID", "SUSPENDED", "SINCE", "BY", "REASON"},
		empty:   "Nobody is suspended.",
		row:     func(s suspension) []string { return []string{s.ID, s.whom(), humanize.Time(s.Since), s.By, s.Reason} },
	}.print(to, list, c.JSON)
}

type rotateKeyCommand struct {
	Finish bool   `env:"-" help:"Give the old key up. Until then both are accepted."`
	Reason string `env:"-" required:"" placeholder:"TEXT" help:"Why, for the audit."`
	Server
}

type rotation struct {
	Moved      int    `json:"moved"`
	Unreadable int    `json:"unreadable"`
	Next       string `json:"next"`
}

func (c rotateKeyCommand) Run(ctx context.Context, to Streams) error {
	server, err := c.connect()
	if err != nil {
		return err
	}
	path := "/secret-key/rotate"
	if c.Finish {
		path = "/secret-key/retire"
	}
	done, err := client.Post[rotation](ctx, server, path, map[string]string{"reason": c.Reason})
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(to.Out, done)
	}
	if done.Value.Unreadable > 0 {
		to.note("Sessions and templates that neither key opens, and that were left as they are: %d", done.Value.Unreadable)
	}
	_, err = fmt.Fprintf(to.Out, "Sessions and templates moved to the new key: %d\n%s\n", done.Value.Moved, Inert(done.Value.Next))
	return err
}
