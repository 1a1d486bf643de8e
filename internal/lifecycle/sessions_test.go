package lifecycle_test

import (
	"strings"
	"testing"

	. "github.com/sandboard/sandboard/internal/lifecycle"
)

func TestPutSessionChangesOnlyWhatIsGiven(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		for range 2 {
			session, created, err := f.core.PutSession(f.Context(), key, SessionDetails{Title: new("Report")}, app)
			f.ok(err)
			equal(f, "created", created, false)
			equal(f, "details", session.User+" "+session.Title, "s@example.com Report")
		}
		f.event(key, EventSessionUpdated)
	})
}

func TestBadDetailsNameTheirFieldAndCreateNothing(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := SessionKey{Tenant: "acme", ID: "s"}
		for want, details := range map[string]SessionDetails{
			"user is 321 characters": {User: new(strings.Repeat("é", MaxUserLength+1))},
			"title must be UTF-8":    {Title: new("\xff")},
			"labels.team must be":    {Labels: Labels{"team": "\x00"}},
			"empty name":             {Labels: Labels{"": "x"}},
			`provider "nowhere"`:     {Provider: "nowhere"},
		} {
			_, _, err := f.core.PutSession(f.Context(), key, details, app)
			f.refused(err, CodeInvalid, want)
		}
		f.refused(f.tryResolve(key), CodeSessionNotFound)
	})
}

func TestParseSessionKey(t *testing.T) {
	for id, valid := range map[string]bool{
		"a": true, "A-z0.9_:@+=": true, "..a": true, strings.Repeat("x", 128): true,
		"": false, ".": false, "...": false, "a/b": false, "a b": false, "é": false, "a\n": false, strings.Repeat("x", 129): false,
	} {
		_, asID := ParseSessionKey("acme", id)
		_, asTenant := ParseSessionKey(id, "s")
		if (asID == nil) != valid || (asTenant == nil) != valid {
			t.Errorf("%q: got %v and %v, want valid = %t", id, asID, asTenant, valid)
		}
	}
}

func TestParsePath(t *testing.T) {
	for raw, want := range map[string]Path{
		"/workspace": Root, "/workspace/": Root, "//workspace/./a//b/": "/workspace/a/b", "/workspace/..a/\xff": "/workspace/..a/\xff",
		"": "", "a": "", "/": "", "/workspace2": "", "/workspace/../etc": "", "/workspace/a/../b": "", "/workspace/\x00": "",
		"/workspace/" + strings.Repeat("x", 256): "", "/workspace" + strings.Repeat("/x", 2048): "",
	} {
		if got, err := ParsePath(raw); got != want || (CodeOf(err) == CodeInvalid) != (want == "") {
			t.Errorf("%.40q: got %q, %v; want %q", raw, got, err, want)
		}
	}
}

// The digest is a stored format: sandboxes that are running now are found by it.
func TestDigestIsStable(t *testing.T) {
	if got := Deployment("prod").Digest(SessionKey{Tenant: "acme", ID: "chat-1"}); got != "7663fbdef645b49dff6f90ad5734c6aa" {
		t.Fatalf("the digest has changed to %s", got)
	}
}
