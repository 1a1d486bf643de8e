// Package client calls Sandboard's API, for the command line.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The variables that say whom to call.
const (
	URLVariable   = "SANDBOARD_URL"
	TokenVariable = "SANDBOARD_TOKEN" //nolint:gosec // It is a variable's name.
)

// Client calls one server with one token.
type Client struct {
	url   string
	token string
	http  *http.Client
}

// New checks the address, and calls nothing yet.
func New(address, token string) (*Client, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("$%s must be like https://ops.example.com, not %q", URLVariable, address)
	}
	if token = strings.TrimSpace(token); token == "" {
		return nil, fmt.Errorf("$%s is not set. Make a token on the dashboard's Access page, and put it there", TokenVariable)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	// A refusal then comes before a large upload, and not after it.
	transport.ExpectContinueTimeout = 5 * time.Second
	return &Client{
		url:   strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/api/v1"),
		token: token,
		http: &http.Client{
			Transport: transport,
			// A redirect would turn a change into a GET.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// Problem is the server's refusal.
type Problem struct {
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }

// HasCode reports whether an error is a [Problem] of one kind.
func HasCode(err error, code string) bool {
	problem, ok := errors.AsType[*Problem](err)
	return ok && problem.Code == code
}

// Request is one call. Its path is below /api/v1.
type Request struct {
	Method string
	Path   string
	Query  url.Values
	Header http.Header
	Body   io.Reader
}

// Do returns only an answer that succeeded. The caller closes its body.
func (c *Client) Do(ctx context.Context, r Request) (*http.Response, error) {
	query := url.Values{}
	for name := range r.Query {
		if r.Query.Get(name) != "" {
			query[name] = r.Query[name]
		}
	}
	req, err := http.NewRequestWithContext(ctx, cmp.Or(r.Method, http.MethodGet), c.url+"/api/v1"+r.Path+"?"+query.Encode(), r.Body)
	if err != nil {
		return nil, err
	}
	if r.Header != nil {
		req.Header = r.Header
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s: %w. Check that the server runs, and that $%s is its address", c.url, errors.Unwrap(err), URLVariable)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, c.problemOf(resp)
}

func (c *Client) problemOf(resp *http.Response) error {
	const longest = 1 << 20
	problem := &Problem{Status: resp.StatusCode}
	if err := json.NewDecoder(io.LimitReader(resp.Body, longest)).Decode(problem); err != nil || problem.Detail == "" {
		problem.Detail = fmt.Sprintf("%s answered %s, and not as Sandboard does. Check $%s, and any proxy in between", c.url, resp.Status, URLVariable)
	}
	if problem.Code == "unauthorized" {
		problem.Detail = fmt.Sprintf("the server does not accept $%s. It may have expired or been revoked: make another on the Access page", TokenVariable)
	}
	return problem
}

// Reply is what the command line reads of an answer, and all of it for --json.
type Reply[T any] struct {
	Value T
	Raw   json.RawMessage
}

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Reply[T]) UnmarshalJSON(data []byte) error {
	r.Raw = bytes.Clone(data)
	return json.Unmarshal(data, &r.Value)
}

// MarshalJSON implements [json.Marshaler].
func (r Reply[T]) MarshalJSON() ([]byte, error) { return r.Raw, nil }

// Call reads an answer in JSON.
func Call[T any](ctx context.Context, c *Client, r Request) (reply Reply[T], _ error) {
	resp, err := c.Do(ctx, r)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNoContent {
		return reply, nil
	}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("the answer from %s cannot be read: %w. Check $%s", c.url, err, URLVariable)
	}
	return reply, nil
}

// Post sends JSON.
func Post[Out, In any](ctx context.Context, c *Client, path string, in In) (Reply[Out], error) {
	body, err := json.Marshal(in)
	if err != nil {
		return Reply[Out]{}, err
	}
	return Call[Out](ctx, c, Request{Method: http.MethodPost, Path: path, Body: bytes.NewReader(body)})
}

// List has the shape of the API's lists.
type List[T any] struct {
	Items   []Reply[T] `json:"items"`
	Next    *string    `json:"next_cursor"`
	Partial bool       `json:"partial,omitempty"`
}

// Collect follows a list's pages until it has so many items, or with zero all of them.
func Collect[T any](ctx context.Context, c *Client, path string, query url.Values, limit int) (List[T], error) {
	const pageSize = 200
	all := List[T]{Items: []Reply[T]{}}
	for {
		size := pageSize
		if limit > 0 {
			size = min(pageSize, limit-len(all.Items))
		}
		query.Set("limit", fmt.Sprint(size))
		page, err := Call[List[T]](ctx, c, Request{Path: path, Query: query})
		if err != nil {
			return all, err
		}
		all = List[T]{append(all.Items, page.Value.Items...), page.Value.Next, all.Partial || page.Value.Partial}
		if all.Next == nil || limit > 0 && len(all.Items) >= limit {
			return all, nil
		}
		query.Set("cursor", *all.Next)
	}
}
