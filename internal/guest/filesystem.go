package guest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// maxListing is room for [process.MaxListed] entries with paths of a usual length.
const maxListing = 48 << 20

// Filesystem implements [sandbox.Host].
func (c Client) Filesystem() sandbox.Filesystem { return filesystem{c} }

type filesystem struct{ client Client }

// placeCall takes further parameters as pairs of name and value.
func placeCall(method, route string, at process.Place, pairs ...string) call {
	query := url.Values{"path": {at.Path}, "user": {at.User}}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	made := call{method: method, path: "/fs/" + route + "?" + query.Encode(), start: true, answerLimit: maxListing}
	if method != http.MethodGet {
		made.stream = http.NoBody // So that it is never repeated.
	}
	return made
}

func aboutPlace(at process.Place, err error) error {
	switch {
	case errors.Is(err, errMissing):
		return workspace.FileNotFound(workspace.Path(at.Path)).WithRemedy("")
	case errors.Is(err, errExists):
		return errs.Errorf(errs.CodeConflict, "%s exists already", at.Path)
	case errors.Is(err, process.ErrUnknown):
		return errOtherRelease
	}
	return err
}

func (f filesystem) entry(ctx context.Context, at process.Place, request call) (process.Entry, error) {
	entry, err := ask[process.Entry](ctx, f.client, request)
	return entry, aboutPlace(at, err)
}

func (f filesystem) Stat(ctx context.Context, at process.Place) (process.Entry, error) {
	return f.entry(ctx, at, placeCall(http.MethodGet, "entry", at))
}

func (f filesystem) List(ctx context.Context, at process.Place, depth int) ([]process.Entry, error) {
	entries, err := ask[[]process.Entry](ctx, f.client, placeCall(http.MethodGet, "folder", at, "depth", strconv.Itoa(depth)))
	return entries, aboutPlace(at, err)
}

func (f filesystem) Read(ctx context.Context, at process.Place, offset int64) (io.ReadCloser, error) {
	request := placeCall(http.MethodGet, "content", at, "offset", strconv.FormatInt(offset, 10))
	request.lane = bulk
	content, err := f.client.do(ctx, request)
	if err != nil {
		return nil, aboutPlace(at, err)
	}
	return content, nil
}

func (f filesystem) Write(ctx context.Context, at process.Place, content io.Reader) (process.Entry, error) {
	entry, err := upload[process.Entry](ctx, f.client, placeCall(http.MethodPut, "content", at), content)
	return entry, aboutPlace(at, err)
}

func (f filesystem) SetMetadata(ctx context.Context, at process.Place, metadata process.Metadata) error {
	request := placeCall(http.MethodPut, "metadata", at)
	request.stream = nil
	request.body, _ = json.Marshal(metadata) // It always marshals.
	return aboutPlace(at, f.client.send(ctx, request))
}

func (f filesystem) MakeDir(ctx context.Context, at process.Place) (process.Entry, error) {
	return f.entry(ctx, at, placeCall(http.MethodPut, "folder", at))
}

func (f filesystem) Move(ctx context.Context, from process.Place, to string) (process.Entry, error) {
	return f.entry(ctx, from, placeCall(http.MethodPost, "move", from, "to", to))
}

func (f filesystem) Remove(ctx context.Context, at process.Place) (process.Entry, error) {
	return f.entry(ctx, at, placeCall(http.MethodDelete, "entry", at))
}

func (f filesystem) Watch(ctx context.Context, at process.Place, how process.Watching) (process.WatcherID, error) {
	request := placeCall(http.MethodPost, "watchers", at)
	if how.Recursive {
		request.path += "&recursive"
	}
	if how.WithEntries {
		request.path += "&entries"
	}
	id, err := ask[process.WatcherID](ctx, f.client, request)
	return id, aboutPlace(at, err)
}

func watcherPath(id process.WatcherID) string { return "/fs/watchers/" + url.PathEscape(string(id)) }

func aboutWatcher(err error) error {
	if errors.Is(err, errMissing) || errors.Is(err, sandbox.ErrNoGuest) {
		return errs.Errorf(errs.CodeNotFound, "there is no such watcher: it was removed or left unread, or its sandbox restarted")
	}
	return err
}

func (f filesystem) Events(ctx context.Context, id process.WatcherID, wait bool) ([]process.FileEvent, error) {
	request := call{method: http.MethodGet, path: watcherPath(id), answerLimit: maxListing}
	if wait {
		request.path += "?wait"
		request.lasting = true
	}
	events, err := ask[[]process.FileEvent](ctx, f.client, request)
	return events, aboutWatcher(err)
}

func (f filesystem) Unwatch(ctx context.Context, id process.WatcherID) error {
	return aboutWatcher(f.client.send(ctx, call{method: http.MethodDelete, path: watcherPath(id)}))
}
