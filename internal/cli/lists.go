package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/client"
)

// Narrowing is part of each command that lists.
type Narrowing struct {
	Query  []string `arg:"" optional:"" help:"Words to look for."`
	Tenant string   `env:"-" placeholder:"NAME" help:"Only this tenant's."`
	Limit  uint16   `env:"-" default:"50" help:"How many to list. 0 is all."`
}

func (n Narrowing) query() url.Values {
	return url.Values{"q": {strings.Join(n.Query, " ")}, "tenant": {n.Tenant}}
}

type sessionsCommand struct {
	Narrowing
	State  string `env:"-" enum:",new,starting,running,paused,lost,released,ended" default:"" help:"Only those in this state, such as running or ended."`
	Failed bool   `env:"-" help:"Only those whose last turn failed."`
	Server
}

type sessionRow struct {
	Tenant     string    `json:"tenant"`
	ID         string    `json:"id"`
	User       string    `json:"user"`
	Title      string    `json:"title"`
	State      string    `json:"state"`
	LastActive time.Time `json:"last_active"`
	FailedTurn string    `json:"failed_turn"`
}

func (c sessionsCommand) Run(ctx context.Context, to Streams) error {
	server, err := c.connect()
	if err != nil {
		return err
	}
	query := c.query()
	query.Set("state", c.State)
	query.Set("failed", strconv.FormatBool(c.Failed))
	list, err := client.Collect[sessionRow](ctx, server, "/sessions", query, int(c.Limit))
	if err != nil {
		return err
	}
	return table[sessionRow]{
		heading: []string{"SESSION", "STATE", "ACTIVE", "USER", "TITLE"},
		empty:   "No session matches. Try fewer words, and check that the token has the tenant.",
		row: func(s sessionRow) []string {
			if s.FailedTurn != "" {
				s.State += ", last turn failed"
			}
			return []string{s.Tenant + "/" + s.ID, s.State, humanize.Time(s.LastActive), s.User, s.Title}
		},
	}.print(to, list, c.JSON)
}

type failuresCommand struct {
	Narrowing
	Since  time.Duration `env:"-" default:"24h" help:"How far back to look."`
	Group  string        `env:"-" placeholder:"ID" help:"List the steps of this group."`
	Reason string        `env:"-" placeholder:"TEXT" help:"Why you look, for the audit."`
	Server
}

type failureRow struct {
	ID      string    `json:"id"`
	Text    string    `json:"text"`
	Count   int       `json:"count"`
	Users   int       `json:"users"`
	Tenants int       `json:"tenants"`
	First   time.Time `json:"first"`
}

type failedStepRow struct {
	client.Command
	Tenant  string `json:"tenant"`
	Session string `json:"session"`
	User    string `json:"user"`
}

func (c failuresCommand) Run(ctx context.Context, to Streams) error {
	server, err := c.connect()
	if err != nil {
		return err
	}
	if c.Group != "" {
		return c.listSteps(ctx, server, to)
	}
	query := c.query()
	query.Set("since", time.Now().Add(-c.Since).UTC().Format(time.RFC3339))
	query.Set("reason", c.Reason)
	list, err := client.Collect[failureRow](ctx, server, "/failures", query, int(c.Limit))
	if err != nil {
		return err
	}
	return table[failureRow]{
		heading: []string{"GROUP", "USERS", "TENANTS", "TIMES", "BEGAN", "FAILURE"},
		empty:   "No failure matches. To look further back, raise --since.",
		row: func(f failureRow) []string {
			return []string{f.ID, fmt.Sprint(f.Users), fmt.Sprint(f.Tenants), fmt.Sprint(f.Count), humanize.Time(f.First), f.Text}
		},
	}.print(to, list, c.JSON)
}

func (c failuresCommand) listSteps(ctx context.Context, server *client.Client, to Streams) error {
	if len(c.Query) > 0 || c.Tenant != "" {
		return errors.New("--group lists all of a group's steps, so it takes no words and no --tenant")
	}
	list, err := client.Collect[failedStepRow](ctx, server, "/failures/"+url.PathEscape(c.Group), url.Values{"reason": {c.Reason}}, int(c.Limit))
	if err != nil {
		return err
	}
	return table[failedStepRow]{
		heading: []string{"SESSION", "COMMAND", "WHEN", "USER", "RAN"},
		empty:   "None of this group's steps is kept.",
		row: func(s failedStepRow) []string {
			return []string{s.Tenant + "/" + s.Session, s.ID, humanize.Time(s.Started), s.User, s.Line}
		},
	}.print(to, list, c.JSON)
}
