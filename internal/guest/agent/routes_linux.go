package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// refusal is a request that can never work as it is.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

func (h *host) routes() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, do func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := do(w, r); err != nil {
				http.Error(w, err.Error(), statusOf(err))
			}
		})
	}
	onProcess := func(pattern string, do func(*child, http.ResponseWriter, *http.Request) error) {
		handle(pattern, func(w http.ResponseWriter, r *http.Request) error {
			id := process.ID(r.PathValue("id"))
			c := h.find(id)
			if c == nil {
				return h.passOnProcess(w, r, id)
			}
			return do(c, w, r)
		})
	}
	handle("PUT /processes/{id}", func(w http.ResponseWriter, r *http.Request) error {
		var spec process.Spec
		if err := json.NewDecoder(r.Body).Decode(&spec); err != nil {
			return err
		}
		if spec.Outbound != nil {
			if err := h.pointAtProxy(r, &spec); err != nil {
				return err
			}
		}
		h.limitDisk(spec.DiskLimit)
		c, err := h.startStep(process.ID(r.PathValue("id")), spec)
		if err != nil {
			return err
		}
		return c.describe(w, r)
	})
	onProcess("GET /processes/{id}/status", (*child).describe)
	onProcess("GET /processes/{id}", func(c *child, w http.ResponseWriter, r *http.Request) error {
		c.follow(r.Context(), process.Follow{From: number(r, "from"), Paced: r.URL.Query().Has("paced")}, flushed{w})
		return nil
	})
	onProcess("DELETE /processes/{id}", func(c *child, _ http.ResponseWriter, _ *http.Request) error {
		h.release(c)
		return nil
	})
	onProcess("POST /processes/{id}/input", func(c *child, _ http.ResponseWriter, r *http.Request) error {
		return c.input(r.Context(), r.Body, r.URL.Query().Has("close"))
	})
	onProcess("POST /processes/{id}/signal", func(c *child, _ http.ResponseWriter, r *http.Request) error {
		query := r.URL.Query()
		if query.Has("grace") {
			c.stop(time.Duration(number(r, "grace")), process.Cause(query.Get("cause")))
			return nil
		}
		return c.signal(process.Signal(query.Get("name")), process.Cause(query.Get("cause")))
	})
	onProcess("POST /processes/{id}/size", func(c *child, _ http.ResponseWriter, r *http.Request) error {
		return resize(c.stdin, process.Size{Cols: uint16(number(r, "cols")), Rows: uint16(number(r, "rows"))}) //nolint:gosec // The server has checked them.
	})
	handle("DELETE /contexts/{id}", h.dropContext)
	handle("GET /resources", func(w http.ResponseWriter, r *http.Request) error {
		resources := h.resources(r.URL.Query().Get("looking") == "true")
		var infos []*process.Info
		for i := range resources.Processes {
			infos = append(infos, &resources.Processes[i])
		}
		h.askSiblings(r, infos)
		return json.NewEncoder(w).Encode(resources)
	})
	handle("GET /pids/{pid}", h.describeWork)
	handle("POST /pids/{pid}/signal", h.signalWork)
	handle("POST /writers", h.listWriters)
	handle("POST /ports/{port}", h.tunnel)
	handle("POST /outbound", h.carry)
	handle("DELETE /outbound", h.proxy.stopListening)
	handle("GET /outbound/client", h.describeClient)
	handle("GET /workspace/entry", h.onFile(statFile))
	handle("DELETE /workspace/entry", h.onFile(removeFile))
	handle("GET /workspace/file", h.onFile(openFile))
	handle("PUT /workspace/file", h.onFile(writeFile))
	handle("GET /workspace/range", h.onFile(readRange))
	handle("GET /workspace/folder", h.onFile(listFolder))
	handle("GET /workspace/walk", h.onFile(walkFolder))
	handle("GET /workspace/pack", h.onFile(packFolder))
	handle("GET /workspace/export", h.onFile(exportAll))
	handle("GET /tree", walkTree)
	handle("POST /tree/read", readTree)
	handle("POST /tree/check", checkTree)
	handle("POST /tree/apply", applyTree)
	handle("PUT /journal/steps/{id}", h.beginCall)
	handle("DELETE /journal/steps/{id}", h.endCall)
	handle("POST /journal/list", h.listCuts)
	handle("GET /journal/cuts", h.sendCuts)
	handle("DELETE /journal/cuts", h.forgetCuts)
	handle("GET /journal/news", h.awaitNews)
	handle("POST /tree/stat", statTree)
	handle("GET /fs/entry", h.onPlace(statPlace))
	handle("DELETE /fs/entry", h.onPlace(removePlace))
	handle("GET /fs/folder", h.onPlace(listPlace))
	handle("PUT /fs/folder", h.onPlace(makePlace))
	handle("GET /fs/content", h.onPlace(readPlace))
	handle("PUT /fs/content", h.onPlace(writePlace))
	handle("PUT /fs/metadata", h.onPlace(putMetadata))
	handle("POST /fs/move", h.onPlace(movePlace))
	handle("POST /fs/watchers", h.asOwnUser(h.onPlace(h.watch)))
	handle("GET /fs/watchers/{id}", h.onWatcher((*watcher).send))
	handle("DELETE /fs/watchers/{id}", h.onWatcher(func(w *watcher, _ http.ResponseWriter, _ *http.Request) error {
		w.stop()
		return nil
	}))
	handle("POST /halt", halt)
	handle("POST /freeze", func(http.ResponseWriter, *http.Request) error { return h.freeze(true) })
	handle("POST /thaw", func(http.ResponseWriter, *http.Request) error { return h.freeze(false) })
	return mux
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, process.ErrUnknown), errors.Is(err, journal.ErrNotKept):
		return http.StatusNotFound
	case errors.Is(err, workspace.ErrDenied):
		return http.StatusForbidden
	case errors.As(err, &refusal{}), errs.CodeOf(err) == errs.CodeInvalid:
		return http.StatusBadRequest
	case errors.Is(err, fs.ErrNotExist):
		return http.StatusGone
	case errors.Is(err, errExists):
		return http.StatusConflict
	case isFull(err):
		return http.StatusInsufficientStorage
	}
	return http.StatusInternalServerError
}

func number(r *http.Request, name string) int64 {
	n, _ := strconv.ParseInt(r.URL.Query().Get(name), 10, 64)
	return n
}

type flushed struct{ http.ResponseWriter }

func (f flushed) Write(p []byte) (int, error) {
	defer f.flush()
	return f.ResponseWriter.Write(p)
}

func (f flushed) flush() { _ = http.NewResponseController(f.ResponseWriter).Flush() }

// tunnel joins the request's body and the answer to a port on loopback, and to nothing else.
func (h *host) tunnel(w http.ResponseWriter, r *http.Request) error {
	port := r.PathValue("port")
	// A visitor must not get the sandbox's way out, or its credentials.
	if n := int(integer(port)); n == process.ProxyPort || n == h.proxy.port() {
		return refuse("nothing listens on port %s", port)
	}
	conn, err := net.DialTimeout("tcp", net.JoinHostPort("127.0.0.1", port), 5*time.Second)
	if err != nil {
		conn, err = net.DialTimeout("tcp", net.JoinHostPort("::1", port), 5*time.Second)
	}
	if err != nil {
		return refuse("nothing listens on port %s", port)
	}
	defer conn.Close()
	flushed{w}.flush()
	go func() {
		_, _ = io.Copy(conn, r.Body)
		_ = conn.Close()
	}()
	_, _ = io.Copy(flushed{w}, conn) // Either side's end ends the tunnel.
	return nil
}
