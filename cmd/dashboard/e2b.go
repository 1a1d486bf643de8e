package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/secret"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/e2bapi"
)

// e2bListener serves the E2B protocol. The zero value is off.
type e2bListener struct {
	listener net.Listener
	server   *server.Server
}

func listenForE2B(s settings) (*e2bListener, error) {
	if s.E2BListen == "" {
		return &e2bListener{}, nil
	}
	listener, err := net.Listen("tcp", s.E2BListen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --e2b-listen", err)
	}
	return &e2bListener{listener: listener}, nil
}

func (e *e2bListener) prepare(dashboard *server.Server, application *app.App, domain string) (err error) {
	if e.listener != nil {
		e.server, err = e2bapi.New(dashboard, application, domain)
	}
	return err
}

// announce prints what a client needs. Only the demo makes a key unasked.
func (e *e2bListener) announce(ctx context.Context, out io.Writer, access *auth.Service, sample sampleData) error {
	if e.listener == nil {
		return nil
	}
	url := localURL(e.listener.Addr().String())
	if sample == nil {
		fmt.Fprintf(out, "The E2B protocol is at %s\n", url)
		return nil
	}
	grant := auth.Grant{Role: auth.App, Scope: fleet.Scope{Tenants: []fleet.Tenant{sample.SupportTenant()}}}
	_, key, err := access.NewE2BKey(ctx, "sample E2B app", grant, time.Time{}, fleet.Actor{Name: fleet.ActorSystem})
	if err == nil {
		fmt.Fprintf(out, "To run a program that was written for E2B on it:\n\n  export E2B_API_URL=%s E2B_SANDBOX_URL=%[1]s E2B_API_KEY=%s\n\n", url, key)
	}
	return err
}

func (e *e2bListener) serve(ctx context.Context) error {
	if e.listener == nil {
		return nil
	}
	return e.server.Serve(ctx, e.listener)
}

func (e *e2bListener) close() {
	if e.listener != nil {
		_ = e.listener.Close()
	}
}

// sharedSalts is nil where replicas may each have a key of their own, and would refuse each other's tokens.
func sharedSalts(s settings, keys *secret.Keys) func() ([][]byte, error) {
	if db.IsPostgres(s.database()) && os.Getenv(secret.Variable) == "" {
		return nil
	}
	return keys.Salts
}
