package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Process implements [sandbox.Leftovers].
func (c Client) Process(ctx context.Context, pid int) (process.Info, error) {
	info, err := ask[process.Info](ctx, c, call{method: http.MethodGet, path: fmt.Sprint("/pids/", pid)})
	info.PID = pid
	return believableInfo(info), unknownIfAbsent(err)
}

// SignalProcess implements [sandbox.Leftovers].
func (c Client) SignalProcess(
	ctx context.Context,
	which process.Identity,
	signal process.Signal,
	grace time.Duration,
) (survivors int, err error) {
	path := fmt.Sprintf("/pids/%d/signal?started=%d&name=%s&grace=%d", which.PID, which.Started, string(signal), grace)
	survivors, err = ask[int](ctx, c, call{method: http.MethodPost, path: path})
	return max(survivors, 0), unknownIfAbsent(err)
}

// Writers implements [sandbox.Leftovers].
func (c Client) Writers(ctx context.Context, paths []workspace.Path) ([]process.Writer, error) {
	var names [][]byte
	for _, path := range paths {
		names = append(names, []byte(path))
	}
	body, _ := json.Marshal(names) // It always marshals.
	request := call{method: http.MethodPost, path: "/writers", body: body, harmless: true}
	writers, err := ask[[]process.Writer](ctx, c, request)
	if errors.Is(unknownIfAbsent(err), process.ErrUnknown) {
		return nil, nil // No command has run here, or the guest is of a build that cannot tell.
	}
	for i, writer := range writers {
		writers[i].Info = believableInfo(writer.Info)
		if _, err := workspace.ParsePath(string(writer.Holds)); err != nil {
			writers[i].Holds = nil
		}
	}
	return writers, err
}

func believableInfo(info process.Info) process.Info {
	const longestID = 100
	printable := func(text string, most int) string {
		return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), most)], "\x00", " "), "?")
	}
	info.Command = printable(info.Command, process.MaxCommandLine)
	info.Origin = process.ID(printable(string(info.Origin), longestID))
	info.Memory = max(info.Memory, 0)
	return info
}
