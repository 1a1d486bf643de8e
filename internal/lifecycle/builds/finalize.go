package builds

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/work"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// longestReady is how long a build waits for its template's service.
const longestReady = 5 * time.Minute

// finalize names the image by its content, so that a rebuild which changes it makes sandboxes outdated.
func (r *builder) finalize(ctx context.Context, req fleet.BuildRequest) error {
	name := r.nameOf(layer{})
	if err := r.provider.Builder.Tag(ctx, r.image, name); err != nil {
		return err
	}
	r.image.Name = name
	if req.Start != "" || req.Ready != "" {
		r.launch.Start = r.inDir(req.Start)
		r.launch.Ready = r.inDir(withoutSS(req.Ready))
	}
	if r.launch.Ready == "" {
		return nil
	}
	r.log.say(fleet.LogInfo, "Trying the start and ready commands.")
	return r.borrow(ctx, nil, r.tryService)
}

var errReady = errors.New("the service is ready")

// tryService finds out now whether sandboxes will become ready, and how long that takes.
func (r *builder) tryService(ctx context.Context, in sandbox.Ref) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	began := time.Now()
	started := r.jobs.Spawn(func(context.Context) error {
		if r.launch.Start == "" {
			return nil
		}
		if err := r.exec(ctx, in, sandbox.Command{Line: r.launch.Start, Env: r.env(), Background: true}); err != nil {
			stop(fmt.Errorf("the start command did not keep running: %w", err))
		}
		return nil
	})
	if err := r.exec(ctx, in, sandbox.Command{Line: work.UntilReady(r.launch.Ready), Env: r.env(), Timeout: longestReady}); err != nil {
		stop(fmt.Errorf("the ready command did not succeed within %s: %w", phrase.Duration(longestReady), err))
	}
	stop(errReady)
	<-started
	if why := context.Cause(ctx); !errors.Is(why, errReady) {
		return why
	}
	r.launch.ReadyTimeout = max(fleet.DefaultReadyTimeout, 2*time.Since(began).Round(time.Second))
	return nil
}

// waitsForPort matches the two forms of the SDK's waitForPort.
var waitsForPort = regexp.MustCompile(`^(?:\[ -n "\$\(ss -Htuln sport = :(\d{1,5})\)" \]|ss -tuln \| grep :(\d{1,5}))$`)

// withoutSS asks the kernel instead, since few images have that program.
func withoutSS(ready string) string {
	parts := waitsForPort.FindStringSubmatch(ready)
	if parts == nil {
		return ready
	}
	port, _ := strconv.Atoi(parts[1] + parts[2])
	return fmt.Sprintf(`grep -Eqs ':%04X 0+:0000 0[A7]' /proc/net/tcp* /proc/net/udp* # Port %d is open.`, port, port)
}
