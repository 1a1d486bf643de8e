package demo

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const growingLog = workspace.Root + "/logs/job.log"

// The pace of the traffic, in ticks.
const (
	tick         = time.Second
	turnEvery    = 4
	newChatEvery = 45
	// The log starts with logBacklog lines, and is rotated at logLimit.
	logBacklog = 300
	logLimit   = 4000
	// newChats is how many of the traffic's own chats are open at a time.
	newChats = 3
)

// traffic is the product's users, going about their day.
type traffic struct {
	*Demo
	busyChats, addedChats []chat
	logged                []byte
	ticks                 int
}

func (d *Demo) newTraffic() *traffic {
	return &traffic{
		Demo:      d,
		busyChats: slices.DeleteFunc(slices.Clone(sampleChats), func(c chat) bool { return c.pattern != busy }),
		logged:    logLines(0, logBacklog, d.now()),
	}
}

// Run keeps the sample sessions busy until ctx ends, and then deletes their sandboxes.
func (d *Demo) Run(ctx context.Context) {
	defer d.deleteSandboxes(context.WithoutCancel(ctx))
	if err := d.startAgents(ctx); err != nil && ctx.Err() == nil {
		d.log.Warn("the demo's agents could not be started", "error", err)
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for t := d.newTraffic(); ; {
		// Failures are expected: the presenter pauses, reclaims and breaks things.
		if err := t.step(ctx); err != nil {
			d.log.Debug("the demo's traffic was refused", "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (t *traffic) step(ctx context.Context) error {
	t.ticks++
	err := t.growLog(ctx)
	switch {
	case t.ticks%newChatEvery == newChatEvery/4:
		return errors.Join(err, t.startNewChat(ctx))
	case t.ticks%turnEvery == 0:
		return errors.Join(err, t.continueChat(ctx))
	}
	return err
}

// running returns a chat's sandbox if it runs. Traffic leaves the others alone,
// so that what the presenter pauses or reclaims stays that way.
func (t *traffic) running(ctx context.Context, c chat) (sandbox.Ref, bool) {
	session, err := t.core.Sessions.Get(ctx, c.key())
	return session.Binding(), err == nil && session.State() == fleet.SessionRunning && session.Doing == ""
}

// growLog writes at the provider, as a job inside the sandbox would, so it makes no events.
func (t *traffic) growLog(ctx context.Context) error {
	ref, ok := t.running(ctx, showcase)
	if !ok {
		return nil
	}
	n := logBacklog + t.ticks - 1
	if n%logLimit == 0 {
		t.logged = nil
	}
	t.logged = append(t.logged, logLines(n, n+1, t.now())...)
	_, err := t.provider(ref.Provider).Workspace(ref.ID).Write(ctx, growingLog, bytes.NewReader(t.logged))
	return err
}

func (t *traffic) continueChat(ctx context.Context) error {
	chats := slices.Concat(t.busyChats, t.addedChats)
	c := chats[rand.IntN(len(chats))]
	if _, ok := t.running(ctx, c); !ok {
		return nil
	}
	if err := t.followUp(ctx, c); err != nil || rand.IntN(2) == 0 {
		return err
	}
	return t.run(ctx, c, c.work(t.now()).commands[0])
}

// startNewChat begins a chat, and ends the oldest so that the fleet stays the same size.
func (t *traffic) startNewChat(ctx context.Context) error {
	c := t.newChat()
	t.addedChats = append(t.addedChats, c)
	err := t.startChat(ctx, c)
	if len(t.addedChats) > newChats {
		err = errors.Join(err, t.end(ctx, t.addedChats[0]))
		t.addedChats = t.addedChats[1:]
	}
	return err
}
