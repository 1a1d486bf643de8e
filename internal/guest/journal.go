package guest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Journal implements [sandbox.Host].
func (c Client) Journal() sandbox.Journal { return journalClient{c} }

// journalClient's calls are all harmless, since none changes a file.
type journalClient struct{ client Client }

// notKept is also the answer where no guest runs, or one that is older than journals.
func notKept(err error) error {
	if errors.Is(err, process.ErrUnknown) || errors.Is(err, sandbox.ErrNoGuest) {
		return journal.ErrNotKept
	}
	return err
}

func stepPath(id journal.StepID) string { return "/journal/steps/" + url.PathEscape(string(id)) }

func cutsPath(id journal.ID, first, last int64) string {
	return fmt.Sprintf("/journal/cuts?journal=%s&first=%d&last=%d", url.QueryEscape(string(id)), first, last)
}

func (j journalClient) Begin(ctx context.Context, step journal.Step) error {
	body, _ := json.Marshal(step) // It always marshals.
	request := call{method: http.MethodPut, path: stepPath(step.ID), body: body, start: true, harmless: true}
	return notKept(j.client.send(ctx, request))
}

func (j journalClient) End(ctx context.Context, id journal.StepID) error {
	return notKept(j.client.send(ctx, call{method: http.MethodDelete, path: stepPath(id), harmless: true}))
}

func (j journalClient) Wait(ctx context.Context, seen int64) (int64, error) {
	request := call{method: http.MethodGet, path: fmt.Sprint("/journal/news?seen=", seen), lasting: true}
	version, err := ask[int64](ctx, j.client, request)
	return version, notKept(err)
}

var errBadListing = fmt.Errorf("%w: the guest's list of changes makes no sense", journal.ErrNotKept)

func (j journalClient) List(ctx context.Context, query journal.Query) (journal.Listing, error) {
	body, _ := json.Marshal(query) // It always marshals.
	request := call{method: http.MethodPost, path: "/journal/list", body: body, harmless: true}
	listing, err := ask[journal.Listing](ctx, j.client, request)
	if err != nil {
		return journal.Listing{}, notKept(err)
	}
	if !isBelievable(listing, query.After) {
		return journal.Listing{}, errBadListing
	}
	return listing, nil
}

func isBelievable(listing journal.Listing, after journal.Position) bool {
	const longestID = 64
	if listing.Journal == "" || len(listing.Journal) > longestID || len(listing.Cuts) > journal.MaxListed {
		return false
	}
	if len(listing.Cuts) == 0 {
		return listing.Journal == after.Journal && !listing.More
	}
	for i, cut := range listing.Cuts {
		follows := after == journal.Position{Journal: listing.Journal, Cut: cut.Number - 1}
		if !follows && (i > 0 || !cut.Whole) || len(cut.Steps) > journal.MaxCutSteps || cut.Age < 0 || cut.Lead < 0 {
			return false
		}
		after = journal.Position{Journal: listing.Journal, Cut: cut.Number}
	}
	return true
}

func (j journalClient) Read(
	ctx context.Context,
	listing journal.Listing,
	visit func(journal.Cut, journal.Patch) error,
) error {
	cuts := listing.Cuts
	if len(cuts) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(silenceFor, cancel)
	defer silence.Stop()
	request := call{method: http.MethodGet, path: cutsPath(listing.Journal, cuts[0].Number, cuts[len(cuts)-1].Number)}
	// A second stream takes an exec to open, which a few small files are not worth.
	if listing.Size > smallListing {
		request.lane = bulk
	}
	body, err := j.client.do(ctx, request)
	if err != nil {
		return notKept(err)
	}
	defer body.Close()
	var stream io.Reader = watchedBody{body, silence}
	if request.lane == control {
		stream = io.LimitReader(stream, smallListing)
	}
	// The trees share one buffer, so that none reads into the next.
	shared := bufio.NewReaderSize(stream, dirsync.BufferSize)
	tree := dirsync.Receive(shared, func(err error) error { return err })
	for _, cut := range cuts {
		if err := visit(cut, journal.Patch{Removed: tree, Changed: tree}); err != nil {
			return err
		}
	}
	return nil
}

// smallListing is the most that is read over the control lane.
const smallListing = 256 << 10

func (j journalClient) Stat(ctx context.Context, paths []workspace.Path) workspace.Tree {
	return syncer(j).askAbout(ctx, "/tree/stat", paths)
}

func (j journalClient) Forget(ctx context.Context, saved journal.Position) error {
	request := call{method: http.MethodDelete, path: cutsPath(saved.Journal, 0, saved.Cut), harmless: true}
	return notKept(j.client.send(ctx, request))
}
