package e2b

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// apiTimeout is longer than E2B lets a request run.
	apiTimeout = 90 * time.Second
	// maxReply leaves room for CubeSandbox, which lists a whole fleet at once.
	maxReply  = 128 << 20
	userAgent = "sandboard"
)

// controlPlane makes calls to the API that manages sandboxes.
type controlPlane struct {
	client *http.Client
	url    string
	key    string
	slots  *semaphore.Weighted
	// proven means that a call has succeeded, so that url is right.
	proven atomic.Bool
}

type apiCall struct {
	method, path string
	// body and into are JSON, and may be nil.
	body, into any
	// again says which failures are safe and worth a retry.
	again func(error) bool
}

func (c *controlPlane) call(ctx context.Context, call apiCall) (header http.Header, err error) {
	var body []byte
	if call.body != nil {
		if body, err = json.Marshal(call.body); err != nil {
			return nil, err
		}
	}
	err = retry(ctx, call.again, func() (err error) {
		header, err = c.once(ctx, call, body)
		return err
	})
	return header, err
}

func (c *controlPlane) once(ctx context.Context, call apiCall, body []byte) (http.Header, error) {
	if err := c.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.slots.Release(1)
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, call.method, c.url+call.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", userAgent)
	if c.key != "" {
		req.Header.Set("X-API-Key", c.key)
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return nil, unreachable("the control plane", err, "Check api_url, and that this machine can reach it.")
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		r := readRefusal("the control plane", resp, c.key)
		return nil, withRemedy(r, r.apiRemedy())
	}
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return nil, fmt.Errorf("read the control plane's answer: %w", err)
	}
	if call.into != nil {
		if err := json.Unmarshal(reply, call.into); err != nil {
			return nil, notProtocol(err.Error())
		}
		c.proven.Store(true)
	}
	return resp.Header, nil
}

// prove makes sure that url is a control plane before its 404 is believed.
// Otherwise a mistyped api_url would say that every sandbox is gone.
func (c *controlPlane) prove(ctx context.Context) error {
	if c.proven.Load() {
		return nil
	}
	_, err := c.call(ctx, apiCall{method: http.MethodGet, path: listPath + "?limit=1", into: new([]struct{}), again: transient})
	return err
}
