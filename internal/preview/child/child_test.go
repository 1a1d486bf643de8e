package child

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func init() { Main(obey) }

// order is what a test tells its child to do. Each one ends by itself if no limit stops it.
type order string

const (
	listEnvironment order = "list the environment"
	openFile        order = "open a file"
	useHalf         order = "use half of the memory"
	useTooMuch      order = "use too much memory"
	askForTooMuch   order = "ask for too much memory at once"
	crash           order = "crash"
	spin            order = "spin"
)

var held [][]byte

func obey(conn *Conn) error {
	var told order
	if err := conn.Receive(&told); err != nil {
		return err
	}
	answer := "done"
	switch told {
	case listEnvironment:
		answer = strings.Join(os.Environ(), " ")
	case openFile:
		_, err := os.Open(os.DevNull)
		answer = fmt.Sprint(err)
	case useHalf:
		use(MaxMemory / 2)
	case useTooMuch:
		use(2 * MaxMemory * memoryOverhead)
		time.Sleep(5 * time.Second)
	case askForTooMuch:
		held = append(held, make([]byte, 32*MaxMemory))
	case crash:
		panic("a fault in a library")
	case spin:
		if err := conn.Send(os.Getpid()); err != nil {
			return err
		}
		for start := time.Now(); time.Since(start) < 25*time.Second; {
			time.Sleep(time.Millisecond)
		}
	}
	return conn.Send(answer)
}

func use(size int) {
	const piece = 1 << 20
	for range size / piece {
		held = append(held, slices.Repeat([]byte{1}, piece))
	}
}

func ask(ctx context.Context, told order) (answer string, err error) {
	err = Run(ctx, func(conn *Conn) error {
		if err := conn.Send(told); err != nil {
			return err
		}
		return conn.Receive(&answer)
	})
	return answer, err
}

// whileSpinning calls do with the id of a busy child, and returns how the job ended.
func whileSpinning(ctx context.Context, do func(pid int)) error {
	return Run(ctx, func(conn *Conn) error {
		var pid int
		if err := errors.Join(conn.Send(spin), conn.Receive(&pid)); err != nil {
			return err
		}
		do(pid)
		return conn.Receive(new(string))
	})
}

func wantGone(t *testing.T, pid int) {
	t.Helper()
	for start := time.Now(); time.Since(start) < 15*time.Second; time.Sleep(5 * time.Millisecond) {
		// An orphan stays a zombie where the first process does not reap.
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ") {
			return
		}
	}
	t.Errorf("process %d still runs", pid)
}

func TestAChildIsToldNoSecrets(t *testing.T) {
	t.Setenv("SANDBOARD_SECRET_KEY", "secret")
	// The second child is one that was started ahead.
	for range 2 {
		got, err := ask(t.Context(), listEnvironment)
		if err != nil || got != strings.Join(environment, " ") {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestAChildThatFailsSaysWhy(t *testing.T) {
	cases := map[order]error{useHalf: nil, useTooMuch: ErrMemory, crash: ErrCrashed}
	if runtime.GOOS == "linux" {
		cases[askForTooMuch] = ErrMemory
	}
	for told, want := range cases {
		if _, err := ask(t.Context(), told); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", told, err, want)
		}
	}
}

func TestAChildOpensNoFile(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("This limit is set only on Linux.")
	}
	if got, err := ask(t.Context(), openFile); err != nil || !strings.Contains(got, "too many open files") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAChildEndsWithItsRequest(t *testing.T) {
	left := errors.New("the reader has left")
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	err := whileSpinning(ctx, func(pid int) {
		cancel(left)
		wantGone(t, pid)
	})
	if !errors.Is(err, left) {
		t.Errorf("got %v", err)
	}
}

func TestASpareThatHasDiedIsReplaced(t *testing.T) {
	spare.refill()
	spare.mu.Lock()
	dead := spare.process
	spare.mu.Unlock()
	dead.kill()
	<-dead.exited
	if _, err := ask(t.Context(), listEnvironment); err != nil {
		t.Error(err)
	}
}

func TestOnlySoManyChildrenWorkAtOnce(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var started, finished sync.WaitGroup
	started.Add(MaxRunning)
	for range MaxRunning {
		finished.Go(func() { _ = whileSpinning(ctx, func(int) { started.Done() }) })
	}
	started.Wait()

	brief, stop := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer stop()
	err := Run(brief, func(*Conn) error { return nil })
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("one more got %v", err)
	}
	cancel()
	finished.Wait()
	if _, err := ask(t.Context(), listEnvironment); err != nil {
		t.Errorf("afterwards: %v", err)
	}
}

func TestChildrenEndWithAKilledServer(t *testing.T) {
	const asServer = "CHILD_TEST_AS_SERVER"
	if os.Getenv(asServer) != "" {
		_ = whileSpinning(t.Context(), func(pid int) {
			spare.refill()
			fmt.Println(pid, spare.process.cmd.Process.Pid)
		})
		return
	}
	server := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	server.Env = append(os.Environ(), asServer+"=1")
	out, err := server.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	var busy, idle int
	if _, err := fmt.Fscan(bufio.NewReader(out), &busy, &idle); err != nil {
		t.Fatal(err)
	}
	_ = server.Process.Kill()
	_ = server.Wait()
	wantGone(t, busy)
	wantGone(t, idle)
}
