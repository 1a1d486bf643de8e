package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sandboard/sandboard/internal/fleet"
)

const answerTimeout = 15 * time.Second

// post makes one attempt. Its error is for people, and holds neither the URL nor what the receiver said.
func (s *Sender) post(ctx context.Context, hook fleet.Webhook, event fleet.Event) error {
	body, encodeErr := s.Encode(event)
	signer, err := standardwebhooks.NewWebhook(hook.Secret)
	if err := cmp.Or(encodeErr, err); err != nil {
		return err
	}
	// With the time, because a restored database gives the same numbers to other events.
	id, now := fmt.Sprintf("evt_%d_%s", event.Seq, strconv.FormatInt(event.Time.UnixNano(), 36)), time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "Sandboard")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	answer, err := s.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer answer.Body.Close()
	_, _ = io.CopyN(io.Discard, answer.Body, 64<<10) // So that the connection can be used again.
	status := strings.TrimSpace(fmt.Sprintf("it answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode)))
	switch answer.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return errors.New(status + ", and redirects are not followed")
	}
	return errors.New(status)
}

func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok && failed.Timeout() {
		return fmt.Errorf("it gave no answer within %s", answerTimeout)
	} else if ok {
		return fmt.Errorf("it could not be reached: %w", failed.Err)
	}
	return err
}
