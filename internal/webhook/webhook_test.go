package webhook_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/webhook"
)

const (
	secret   = "whsec_c2FtcGxlLXNlY3JldC1vZi1hLXRlc3QtMDEyMzQ1"
	patience = 30 * time.Second
)

// receiver checks each signature by the specification, apart from the library that signs.
type receiver struct {
	*httptest.Server
	status atomic.Int64

	mu       sync.Mutex
	received []string
	ids      []string
}

func listen(t *testing.T) *receiver {
	r := &receiver{}
	r.status.Store(http.StatusNoContent)
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", req.Header.Get("webhook-id"), req.Header.Get("webhook-timestamp"), body)
		if req.Header.Get("webhook-signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Errorf("%s is not signed: %v", body, req.Header)
		}
		status := int(r.status.Load())
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.ids = append(r.ids, req.Header.Get("webhook-id")); status < 300 {
			r.received = append(r.received, string(body))
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) hook(name fleet.WebhookName) fleet.Webhook {
	return fleet.Webhook{Name: name, URL: r.URL + "/secret-path", Secret: secret}
}

func (r *receiver) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	testenv.Eventually(t, patience, fmt.Sprint(want), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got = slices.Clone(r.received)
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func start(t *testing.T, d *db.DB, hooks ...fleet.Webhook) *webhook.Sender {
	s := webhook.New(webhook.Options{DB: d, Encode: func(e fleet.Event) ([]byte, error) { return []byte(e.Detail), nil }})
	t.Cleanup(s.Close)
	s.Set(t.Context(), hooks)
	return s
}

func emit(t *testing.T, d *db.DB, tenant fleet.Tenant, kind fleet.EventType, details ...string) {
	t.Helper()
	for _, detail := range details {
		event := fleet.Event{Time: time.Now(), Type: kind, Session: fleet.SessionKey{Tenant: tenant}, Detail: detail}
		if err := d.Update(t.Context(), func(tx fleet.Tx) error { return tx.Append(event) }); err != nil {
			t.Fatal(err)
		}
	}
}

func awaitStatus(t *testing.T, s *webhook.Sender, what string, is func(fleet.WebhookStatus) bool) (status fleet.WebhookStatus) {
	t.Helper()
	testenv.Eventually(t, patience, what, func() bool {
		all, err := s.Statuses(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		status = all[0]
		return is(status)
	})
	return status
}

func TestEachReceiverGetsItsOwnEventsFromItsStartOn(t *testing.T) {
	t.Parallel()
	d, all, some := dbtest.SQLite(t), listen(t), listen(t)
	emit(t, d, "acme", fleet.EventSandboxVanished, "earlier")
	filtered := some.hook("some")
	filtered.Types, filtered.Tenants = []fleet.EventPattern{"trouble", "plan.*"}, fleet.TenantLimit{"acme"}
	start(t, d, all.hook("all"), filtered)
	emit(t, d, "acme", fleet.EventFileWritten, "routine")
	emit(t, d, "globex", fleet.EventSandboxVanished, "theirs")
	emit(t, d, "", fleet.EventProviderDown, "nobody's")
	emit(t, d, "acme", fleet.EventSandboxVanished, "trouble")
	emit(t, d, "acme", fleet.EventPlanApplied, "plan")
	all.expect(t, "routine", "theirs", "nobody's", "trouble", "plan")
	some.expect(t, "trouble", "plan")
}

func TestADeadReceiverDelaysNoOtherAndMissesNothing(t *testing.T) {
	t.Parallel()
	d, dead, live, stalled := dbtest.SQLite(t), listen(t), listen(t), make(chan struct{})
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-stalled }))
	defer silent.Close()
	defer close(stalled)
	dead.status.Store(http.StatusFound)
	watcher := live.hook("live")
	watcher.Types = []fleet.EventPattern{"session.*", "webhook.failing"}
	hooks := []fleet.Webhook{dead.hook("dead"), {Name: "silent", URL: silent.URL, Secret: secret}, watcher}
	s := start(t, d, hooks...)
	emit(t, d, "acme", fleet.EventSessionCreated, "1", "2", "3")
	live.expect(t, "1", "2", "3", "dead, as it answered 302 Found, and redirects are not followed")
	status := awaitStatus(t, s, "the failure", fleet.WebhookStatus.Failing)
	dead.mu.Lock()
	if status.Waiting != 3 || len(slices.Compact(slices.Clone(dead.ids))) != 1 {
		t.Errorf("%+v, after attempts with the ids %q", status, dead.ids)
	}
	dead.mu.Unlock()

	s.Close()
	emit(t, d, "acme", fleet.EventSessionCreated, "4")
	s = start(t, d, hooks...)
	awaitStatus(t, s, "a try after the restart", func(later fleet.WebhookStatus) bool { return later.Attempts > status.Attempts })
	dead.status.Store(http.StatusOK)
	if status, err := s.Test(t.Context(), "dead", fleet.Actor{Name: "admin"}); err != nil || status.Failing() {
		t.Errorf("the test gave %+v, %v", status, err)
	}
	dead.expect(t, "dead", "1", "2", "3", "4")
}

func TestAnErrorNeverHoldsTheURL(t *testing.T) {
	t.Parallel()
	gone := listen(t)
	gone.Close()
	status, err := start(t, dbtest.SQLite(t), gone.hook("gone")).Test(t.Context(), "gone", fleet.Actor{})
	if err != nil || !strings.Contains(status.LastError, "refused") || strings.Contains(fmt.Sprint(status), "secret-path") {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestReplicasDeliverOnceAndInOrderAndTakeOver(t *testing.T) {
	t.Parallel()
	url, to := dbtest.PostgresURL(t), listen(t)
	one, other := dbtest.Open(t, db.Options{Database: url}), dbtest.Open(t, db.Options{Database: url})
	first := start(t, one, to.hook("hook"))
	emit(t, one, "acme", fleet.EventSessionCreated, "first")
	to.expect(t, "first")
	start(t, other, to.hook("hook"))
	want := []string{"first"}
	for i := range 120 {
		if want = append(want, strconv.Itoa(i)); i == 60 {
			awaitStatus(t, first, "its place", func(s fleet.WebhookStatus) bool { return s.Seq == 61 })
			first.Close()
		}
		emit(t, []*db.DB{one, other}[i%2], "acme", fleet.EventSessionCreated, strconv.Itoa(i))
	}
	to.expect(t, want...)
}

func TestAFailedTestClearsOnceTheReceiverIsBack(t *testing.T) {
	t.Parallel()
	r := listen(t)
	r.status.Store(http.StatusBadGateway)
	s := start(t, dbtest.SQLite(t), r.hook("pager"))
	if status, err := s.Test(t.Context(), "pager", fleet.Actor{Name: "admin"}); err != nil || !status.Failing() {
		t.Fatalf("the test gave %+v, %v", status, err)
	}
	r.status.Store(http.StatusOK)
	awaitStatus(t, s, "the alarm to end", func(status fleet.WebhookStatus) bool { return !status.Failing() })
}
