package demo

import (
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

//go:embed demo.yaml
var configuration string

// Stage is what lies outside the demo's server: its configuration file, and a receiver for its webhook.
type Stage struct {
	// ConfigPath is a real file, which the presenter may edit and reload.
	ConfigPath string
	receiver   *http.Server
	outage     outage
}

// NewStage writes the file into dir, and starts the receiver on loopback. Close it when done.
func NewStage(dir string) (*Stage, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Stage{ConfigPath: filepath.Join(dir, "sandboard.yaml")}
	s.receiver = &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if s.outage.on() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})}
	go s.receiver.Serve(listener) //nolint:errcheck // It returns only when it is closed.
	secret := base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	text := strings.NewReplacer("RECEIVER", listener.Addr().String(), "SECRET", secret).Replace(configuration)
	if err := os.WriteFile(s.ConfigPath, []byte(text), 0o600); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close stops the receiver.
func (s *Stage) Close() { _ = s.receiver.Close() }

// addProvider edits the file as an admin would, for a tenant that wants its own machines.
func (s *Stage) addProvider(name string) error {
	text, err := os.ReadFile(s.ConfigPath)
	if err != nil {
		return err
	}
	entry := fmt.Sprintf("\n  - {name: %s, type: local, cost_per_hour: 0.2, tenants: [%s]}\nprofiles:", name, globex)
	return os.WriteFile(s.ConfigPath, []byte(strings.Replace(string(text), "\nprofiles:", entry, 1)), 0o600)
}

// outage makes something fail for a while.
type outage struct{ until atomic.Int64 }

func (o *outage) begin(lasts time.Duration) { o.until.Store(time.Now().Add(lasts).UnixNano()) }
func (o *outage) on() bool                  { return time.Now().UnixNano() < o.until.Load() }
