package agent

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

// Each build of the guest listens on a socket of its own, so new work gets a server's own
// guest. Commands and watchers stay with the guest that began them, and calls about
// them are passed on. Only those calls must stay the same from one release to the next.

// passedOn marks a call that must not be passed on again.
const passedOn = "Sandboard-Passed-On"

// retireAfter is how long a guest that has a successor stays with nothing to do.
const retireAfter = 5 * time.Minute

// siblings returns the sockets of the sandbox's other guests.
func (h *host) siblings() (sockets []string) {
	if h.socket == "" {
		return nil
	}
	found, _ := filepath.Glob(filepath.Join(filepath.Dir(h.socket), filepath.Base(SocketPrefix)) + "*")
	for _, path := range found {
		if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeSocket != 0 && path != h.socket {
			sockets = append(sockets, path)
		}
	}
	return sockets
}

// callSibling uses a connection of its own, which ends with the call.
func callSibling(ctx context.Context, socket, method, target string, body io.Reader) (*http.Response, error) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	transport := &http.Transport{
		Protocols:         &protocols,
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://guest"+target, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set(passedOn, "1")
	return transport.RoundTrip(req)
}

// siblingWith returns the socket of the guest that has a process, or "".
func (h *host) siblingWith(ctx context.Context, id process.ID) string {
	for _, socket := range h.siblings() {
		// A signal with no name does nothing, and every release refuses it for a process that it has.
		resp, err := callSibling(ctx, socket, http.MethodPost, "/processes/"+url.PathEscape(string(id))+"/signal", nil)
		if err != nil {
			continue
		}
		_ = resp.Body.Close()
		if resp.StatusCode != http.StatusNotFound {
			return socket
		}
	}
	return ""
}

// passOnProcess finds the owner first, because a body can be sent only once.
func (h *host) passOnProcess(w http.ResponseWriter, r *http.Request, id process.ID) error {
	if r.Header.Get(passedOn) != "" {
		return process.ErrUnknown
	}
	socket := h.siblingWith(r.Context(), id)
	if socket == "" {
		return process.ErrUnknown
	}
	resp, err := callSibling(r.Context(), socket, r.Method, r.URL.RequestURI(), r.Body)
	if err != nil {
		return err
	}
	relay(w, resp)
	return nil
}

// passOnWatcher reports whether another guest had the watcher.
func (h *host) passOnWatcher(w http.ResponseWriter, r *http.Request) bool {
	if r.Header.Get(passedOn) != "" {
		return false
	}
	for _, socket := range h.siblings() {
		resp, err := callSibling(r.Context(), socket, r.Method, r.URL.RequestURI(), nil)
		if err != nil {
			continue
		}
		if resp.StatusCode != http.StatusGone && resp.StatusCode != http.StatusNotFound {
			relay(w, resp)
			return true
		}
		_ = resp.Body.Close()
	}
	return false
}

func relay(w http.ResponseWriter, resp *http.Response) {
	defer resp.Body.Close()
	w.WriteHeader(resp.StatusCode)
	flushed{w}.flush()
	if _, err := io.Copy(flushed{w}, resp.Body); err != nil {
		panic(http.ErrAbortHandler) // Part of an answer must not look like all of it.
	}
}

// askSiblings takes over what other guests know of their own commands' processes: which
// command that is, and what to mask in their lines.
func (h *host) askSiblings(r *http.Request, processes []*process.Info) {
	if r.Header.Get(passedOn) != "" {
		return
	}
	for _, socket := range h.siblings() {
		resp, err := callSibling(r.Context(), socket, http.MethodGet, "/resources", nil)
		if err != nil {
			continue
		}
		var theirs process.Resources
		_ = json.NewDecoder(resp.Body).Decode(&theirs) // One that cannot answer has nothing to hide.
		_ = resp.Body.Close()
		for _, other := range theirs.Processes {
			for _, own := range processes {
				if own.PID != other.PID {
					continue
				}
				if strings.Count(other.Command, "*") > strings.Count(own.Command, "*") {
					own.Command = other.Command
				}
				if own.Origin == "" && other.Origin != "" {
					own.Origin, own.Leftover = other.Origin, other.Leftover
				}
			}
		}
	}
}

// retire ends a guest that has a successor, once nothing can depend on it.
func (h *host) retire(listener net.Listener, connections *atomic.Int64) {
	for range time.Tick(retireAfter) {
		if connections.Load() > 0 || !h.hasSuccessor() {
			continue
		}
		h.mu.Lock()
		// What a command has left running may still write to a pipe of ours.
		if len(h.byID) == 0 && h.holds == 0 && !holdsPipe() {
			_ = listener.Close()
			return // With the lock, so that nothing starts meanwhile.
		}
		h.mu.Unlock()
	}
}

func (h *host) hasSuccessor() bool {
	own, err := os.Stat(h.socket)
	return err == nil && slices.ContainsFunc(h.siblings(), func(socket string) bool {
		other, err := os.Stat(socket)
		return err == nil && other.ModTime().After(own.ModTime())
	})
}

func holdsPipe() bool {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	return slices.ContainsFunc(descriptors, func(path string) bool {
		target, _ := os.Readlink(path)
		return strings.HasPrefix(target, "pipe:") || strings.HasSuffix(target, "ptmx")
	})
}
