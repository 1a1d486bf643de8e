package e2b

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
)

const maxErrorBody = 16 << 10

// The codes of envd's errors that mean something to us.
const (
	codeNotFound        = "not_found"
	codeInternal        = "internal"
	codeAlreadyExists   = "already_exists"
	codeUnauthenticated = "unauthenticated"
)

// refusal is an answer that is not a success.
type refusal struct {
	from   string
	status int
	// rpcCode is set only by envd itself: a gateway's codes are numbers.
	rpcCode string
	// coded means that the body was JSON with a number for a code, as the control
	// plane's is, and that of a proxy in front of it is not.
	coded      bool
	message    string
	retryAfter time.Duration
	namesTime  bool
}

func (r refusal) Error() string {
	text := fmt.Sprintf("%s answered %d %s", r.from, r.status, http.StatusText(r.status))
	if r.rpcCode != "" {
		text = fmt.Sprintf("envd answered %.40s", r.rpcCode)
	}
	if r.message != "" {
		text += fmt.Sprintf(": %.300s", r.message)
	}
	return text
}

// errorBody is an error from the control plane, the gateway or envd.
type errorBody struct {
	Code    json.RawMessage `json:"code"`
	Message string          `json:"message"`
}

// refusal leaves the secret out, should the server repeat it.
func (b errorBody) refusal(from string, status int, secret string) refusal {
	r := refusal{from: from, status: status, message: strings.Join(strings.Fields(b.Message), " ")}
	r.coded = len(b.Code) > 0 && json.Unmarshal(b.Code, &r.rpcCode) != nil
	if secret != "" {
		hide := strings.NewReplacer(secret, "[secret]")
		r.message, r.rpcCode = hide.Replace(r.message), hide.Replace(r.rpcCode)
	}
	return r
}

func readRefusal(from string, resp *http.Response, secret string) refusal {
	var body errorBody
	// A proxy's page of HTML says no more than its status.
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxErrorBody)).Decode(&body)
	r := body.refusal(from, resp.StatusCode, secret)
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		r.retryAfter, r.namesTime = time.Duration(seconds)*time.Second, true
	} else if at, err := http.ParseTime(after); err == nil {
		r.retryAfter, r.namesTime = max(0, time.Until(at)), true
	}
	return r
}

// refusalOf returns the zero value for nil, and for a failure with no answer.
func refusalOf(err error) refusal {
	r, _ := errors.AsType[refusal](err)
	return r
}

func statusOf(err error) int { return refusalOf(err).status }

func (r refusal) apiRemedy() string {
	switch {
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return "Check api_key: it must be a current key of the team that owns the sandboxes."
	case r.status == http.StatusTooManyRequests && r.namesTime:
		return fmt.Sprintf("Try again in %s. If this is frequent, lower concurrency.", r.retryAfter.Round(time.Second))
	case r.status == http.StatusTooManyRequests:
		return "The team may be at its limit of running sandboxes. Pause or reclaim some, or have the limit raised."
	case r.status < http.StatusBadRequest || r.status == http.StatusNotFound:
		return "Check that api_url is the address of the control plane itself."
	}
	return "Try again shortly. If it goes on, look at the provider's status and logs."
}

func (r refusal) envdRemedy() string {
	switch r.status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return "Check that the template has the configured user, and that the gateway passes X-Access-Token on."
	case http.StatusRequestEntityTooLarge:
		return "Raise the gateway's limit on uploads."
	}
	return routeRemedy
}

const routeRemedy = "Check gateway_url and domain, and that envd runs in the template."

func withRemedy(err error, remedy string) error {
	return errs.Errorf(errs.CodeProviderUnavailable, "%w", err).WithRemedy(remedy)
}

// unreachable leaves out the request's URL, which is long and may hold a user's path.
func unreachable(what string, err error, remedy string) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	return withRemedy(fmt.Errorf("no answer from %s: %w", what, err), remedy)
}

func notProtocol(why string) error {
	return withRemedy(fmt.Errorf("the control plane does not follow the E2B protocol: %s", why), "Check api_url.")
}

func diskFull() error {
	return errs.Errorf(errs.CodeDiskFull, "the sandbox's disk is full").WithRemedy(diskFullRemedy)
}
