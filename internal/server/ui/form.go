package ui

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
)

const mostRows = 200

// field reads a parameter of the query or the form, without the spaces that pasting brings.
func field[T ~string](form url.Values, name string) T { return T(strings.TrimSpace(form.Get(name))) }

// oneOf reads a parameter that is empty or one of a few values, in any case.
func oneOf[T ~string](form url.Values, name string, values ...T) (T, error) {
	value := T(strings.ToLower(field[string](form, name)))
	if value != "" && !slices.Contains(values, value) {
		return "", errs.Invalid("%s must be one of %v, not %.50q", name, values, value).WithRemedy("Check the address for a typing mistake.")
	}
	return value, nil
}

// paging takes a limit that is out of range as the nearest that is allowed, and one
// that is no number as the default.
func paging(form url.Values) db.Paging {
	limit, err := strconv.Atoi(form.Get("limit"))
	if err != nil {
		limit = db.DefaultLimit
	}
	return db.Paging{Cursor: form.Get("cursor"), Limit: min(max(limit, 1), mostRows)}
}

// period reads a field that counts whole units.
func period(form url.Values, name string, unit, most time.Duration) (time.Duration, error) {
	n, err := strconv.ParseInt(field[string](form, name), 10, 64)
	if limit := int64(most / unit); err != nil || n < 1 || n > limit {
		return 0, errs.Invalid("%s must be a whole number from 1 to %d", name, limit).At(name)
	}
	return time.Duration(n) * unit, nil
}
