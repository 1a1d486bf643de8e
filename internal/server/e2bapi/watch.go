package e2bapi

import (
	"context"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

type watchJSON struct {
	pathJSON
	Recursive    bool `json:"recursive"`
	IncludeEntry bool `json:"includeEntry"`
}

type watcherJSON struct {
	ID process.WatcherID `json:"watcherId"`
}

type fileEventJSON struct {
	Name  string     `json:"name"`
	Type  string     `json:"type"`
	Entry *entryJSON `json:"entry,omitempty"`
}

func showFileEvent(event process.FileEvent) fileEventJSON {
	shown := fileEventJSON{Name: event.Name, Type: "EVENT_TYPE_" + strings.ToUpper(string(event.Kind))}
	if event.Entry != nil {
		shown.Entry = new(showEntry(*event.Entry))
	}
	return shown
}

type watchedJSON struct {
	Start     *empty         `json:"start,omitempty"`
	Event     *fileEventJSON `json:"filesystem,omitempty"`
	Keepalive *empty         `json:"keepalive,omitempty"`
}

func createWatcher(ctx context.Context, c call, in *watchJSON) (out watcherJSON, err error) {
	at, err := c.place(in.Path)
	if err != nil {
		return out, err
	}
	out.ID, err = c.Files.Watch(ctx, at, process.Watching{Recursive: in.Recursive, WithEntries: in.IncludeEntry})
	return out, err
}

type fileEventsJSON struct {
	Events []fileEventJSON `json:"events,omitempty"`
}

func watcherEvents(ctx context.Context, c call, in *watcherJSON) (out fileEventsJSON, _ error) {
	events, err := c.Files.Events(ctx, in.ID, false)
	for _, event := range events {
		out.Events = append(out.Events, showFileEvent(event))
	}
	return out, err
}

func removeWatcher(ctx context.Context, c call, in *watcherJSON) (empty, error) {
	return empty{}, c.Files.Unwatch(ctx, in.ID)
}

func watchDir(ctx context.Context, c call, in *watchJSON, send func(watchedJSON) error) error {
	watcher, err := createWatcher(ctx, c, in)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = c.Files.Unwatch(ctx, watcher.ID) // One that is not read goes by itself.
	}()
	for err = send(watchedJSON{Start: &empty{}}); err == nil; {
		var events []process.FileEvent
		events, err = c.nextEvents(ctx, watcher.ID)
		for i := 0; i < len(events) && err == nil; i++ {
			err = send(watchedJSON{Event: new(showFileEvent(events[i]))})
		}
	}
	return err
}

// nextEvents counts as use, so that no pause for idleness comes between. If the wait
// fails, the sandbox's present state may say why.
func (c call) nextEvents(ctx context.Context, id process.WatcherID) ([]process.FileEvent, error) {
	events, err := c.Files.Events(ctx, id, true)
	if len(events) > 0 {
		return events, err
	} else if stopped := sandboxOf(c.r).KeepInUse(ctx); stopped != nil {
		return nil, stopped
	} else if err != nil {
		return c.Files.Events(ctx, id, false)
	}
	return nil, nil
}
