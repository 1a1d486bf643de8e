// Package checkup tries a server's public addresses from outside, through whatever proxy is in front.
package checkup

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/server"
)

const (
	patience = 10 * time.Second
	// largeBody is over the 1 MiB that proxies allow by default.
	largeBody = server.MaxBody - 1024
)

// Address is one way in, and what must be at its end.
type Address struct {
	URL string
	// PublicURL is what the server must call itself.
	PublicURL string
	E2B       bool
	// Wildcard means that the server tells sandboxes apart by the host's name.
	Wildcard bool
}

// Below returns an address under a domain, with the scheme and the port of another.
func Below(domain, like string) string {
	u, _ := url.Parse(like) // The server would refuse one that cannot be read.
	if u == nil {
		return like
	}
	if !strings.Contains(domain, ":") && u.Port() != "" {
		domain += ":" + u.Port()
	}
	return u.Scheme + "://sandboard-check." + domain
}

func fault(remedy, format string, args ...any) error {
	return errs.Errorf(errs.CodeProviderUnavailable, format, args...).WithRemedy(remedy)
}

// Try returns the first thing that is wrong, with its remedy.
func (a Address) Try(ctx context.Context) error {
	seen, err := Reflect(ctx, a.URL)
	if err != nil {
		return err
	}
	asked, _ := url.Parse(a.URL) // It has just been called.
	host, _, _ := strings.Cut(seen.Host, ":")
	switch {
	case seen.E2B != a.E2B:
		return fault("Send the E2B domain to --e2b-listen, and the others to --listen.", "%s leads to the wrong listener", a.URL)
	case !strings.EqualFold(seen.URL, a.PublicURL):
		return fault("Give the server and the check the same --public-url.", "the server there calls itself %s, and not %s", seen.URL, a.PublicURL)
	case a.Wildcard && !strings.EqualFold(host, asked.Hostname()):
		return fault("Pass the Host header on unchanged.", "the proxy changes the host's name to %s", seen.Host)
	case !seen.WebSocket:
		return fault("Pass the Upgrade and Connection headers on, over HTTP/1.1.", "the proxy does not let WebSockets through")
	case asked.Scheme == "https" && !seen.Forwarded:
		return fault("Have it set X-Forwarded-For.", "the proxy does not say who calls, so the audit would name the proxy")
	case seen.Forwarded && !seen.Believed:
		return fault("List its address in access.trusted_proxies, and restart.", "the server does not trust the proxy, so the audit would name the proxy")
	}
	_, err = call(ctx, a.URL, http.MethodPost, nil, bytes.NewReader(make([]byte, largeBody)))
	return err
}

// Reflect asks how a request for a WebSocket arrives.
func Reflect(ctx context.Context, address string) (server.Reflection, error) {
	return call(ctx, address, http.MethodGet, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}, nil)
}

func call(ctx context.Context, address, method string, header http.Header, body io.Reader) (seen server.Reflection, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, address+server.ReflectionPath, body)
	if err != nil {
		return seen, err
	}
	maps.Copy(req.Header, header)
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return seen, fault(remedyFor(err), "%s does not answer: %w", address, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusRequestEntityTooLarge {
		return seen, fault("Lift its limit on a body's size, as with client_max_body_size 0 in nginx.", "the proxy refuses uploads of 2 MB")
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, largeBody)).Decode(&seen); err != nil || seen.URL == "" {
		return seen, fault("Send this name to Sandboard's listener, with no sign-in page or redirect in front.", "%s answers %s, and not as Sandboard does", address, resp.Status)
	}
	return seen, nil
}

func remedyFor(err error) string {
	if _, isName := errors.AsType[*net.DNSError](err); isName {
		return "Add a DNS record for it. A domain for ports needs a wildcard record."
	}
	if _, isCertificate := errors.AsType[*tls.CertificateVerificationError](err); isCertificate {
		return "Give the proxy a current certificate for that name, with its chain. A domain for ports needs a wildcard."
	}
	return "Check that the proxy runs, and that this machine can reach it."
}
