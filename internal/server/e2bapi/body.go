package e2bapi

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

// readBody takes an empty body for an empty object, and refuses a field that it does not know.
func readBody[T any](r *server.Request) (body T, err error) {
	decoder := json.NewDecoder(r.Request().Body)
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&body)
	return body, explainBody(err)
}

func explainBody(err error) error {
	if past, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return server.TooLarge(past.Limit)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return errs.Invalid("the body is not what Sandboard supports here: %w", err)
	}
	return nil
}

// seconds is a timeout, which may be left out.
type seconds = *float64

func timeoutOf(given seconds, usual time.Duration) time.Duration {
	if given == nil {
		return usual
	}
	// What is out of range stays so, and does not overflow.
	return time.Duration(min(max(*given, -1), 2*fleet.MaxE2BTimeout.Seconds()) * float64(time.Second))
}

const maxPage = 100

func pagingOf(r *server.Request) (db.Paging, error) {
	paging := db.Paging{Cursor: r.QueryParam("nextToken"), Limit: maxPage}
	if given := r.QueryParam("limit"); given != "" {
		if paging.Limit, _ = strconv.Atoi(given); paging.Limit < 1 || paging.Limit > maxPage {
			return paging, errs.Invalid("limit must be between 1 and %d", maxPage)
		}
	}
	return paging, nil
}

// sendPage sends a bare array, with the way to the next page in a header.
func sendPage[T, Shown any](r *server.Request, page db.Page[T], show func(T) Shown) error {
	items := make([]Shown, len(page.Items))
	for i, item := range page.Items {
		items[i] = show(item)
	}
	if page.Next != "" {
		r.Response().Header().Set("X-Next-Token", page.Next)
	}
	return r.JSON(http.StatusOK, items)
}
