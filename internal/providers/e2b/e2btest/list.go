package e2btest

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest/guest"
)

func (s *Server) list(c call) {
	query := c.r.URL.Query()
	filter, filterErr := s.parseFilter(query)
	after, tokenErr := parseToken(query.Get("nextToken"))
	limit, limitErr := strconv.Atoi(cmp.Or(query.Get("limit"), "100"))
	if limit < 1 || limit > 100 {
		limitErr = errors.New("limit must be 1 to 100")
	}
	if err := errors.Join(filterErr, tokenErr, limitErr); err != nil {
		guest.Refuse(c, http.StatusBadRequest, "%v", err)
		return
	}
	states := strings.Split(cmp.Or(query.Get("state"), "running,paused"), ",")
	rows := []description{}
	for _, sb := range s.all() {
		row := s.row(sb)
		hidden := sb.Paused && s.opts.HidePaused || time.Since(sb.created) < s.opts.ListLag
		if hidden || !slices.Contains(states, row.State) || !s.opts.IgnoreFilter && !matches(sb, filter) ||
			after.ID != "" && newestFirst(sb.Sandbox, after) <= 0 {
			continue
		}
		if s.cube() {
			row.StartedAt, row.EndAt = s.now(), s.now()
		} else if len(rows) == limit {
			if last := rows[limit-1]; !s.opts.NoNextToken {
				c.Header().Set("X-Next-Token", base64.URLEncoding.EncodeToString([]byte(last.StartedAt.Format(time.RFC3339Nano)+"__"+last.SandboxID)))
			}
			break
		}
		rows = append(rows, row)
	}
	guest.Reply(c, http.StatusOK, rows)
}

// parseToken returns the place of the last row of the page before.
func parseToken(token string) (after Sandbox, err error) {
	if token == "" {
		return after, nil
	}
	raw, err := base64.URLEncoding.DecodeString(token)
	if err != nil {
		return after, err
	}
	started, id, _ := strings.Cut(string(raw), "__")
	after.ID = id
	after.StartedAt, err = time.Parse(time.RFC3339Nano, started)
	return after, err
}

// parseFilter decodes twice more for E2B: the whole string, then each key and value.
func (s *Server) parseFilter(query url.Values) (map[string]string, error) {
	if !query.Has("metadata") {
		return nil, nil
	}
	var failure error
	decode := func(text string) string {
		if s.cube() {
			return text
		}
		decoded, err := url.QueryUnescape(text)
		failure = cmp.Or(failure, err)
		return decoded
	}
	filter := map[string]string{}
	for pair := range strings.SplitSeq(decode(query.Get("metadata")), "&") {
		halves := strings.Split(pair, "=")
		if len(halves) != 2 {
			return nil, errors.New("invalid key value pair in query")
		}
		filter[decode(halves[0])] = decode(halves[1])
	}
	return filter, failure
}

func matches(sb *sandbox, filter map[string]string) bool {
	for key, want := range filter {
		if got, ok := sb.Metadata[key]; !ok || got != want {
			return false
		}
	}
	return true
}
