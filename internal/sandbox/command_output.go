package sandbox

import "github.com/sandboard/sandboard/internal/process"

// Output collects one stream of a command: its first [MaxOutput] bytes, and the last
// [MaxTail] of the rest. It never makes the command wait.
type Output struct {
	Bytes     []byte
	Truncated bool
	rest      []byte
}

func (o *Output) Write(p []byte) (int, error) {
	keep := min(len(p), MaxOutput-len(o.Bytes))
	o.Bytes = append(o.Bytes, p[:keep]...)
	o.Truncated = o.Truncated || keep < len(p)
	if o.rest = append(o.rest, p[max(keep, len(p)-MaxTail):]...); len(o.rest) > 2*MaxTail {
		o.rest = append(o.rest[:0], o.Tail()...)
	}
	return len(p), nil
}

// Tail returns the end of what did not fit.
func (o *Output) Tail() []byte { return o.rest[max(len(o.rest)-MaxTail, 0):] }

// ExecOutput makes an [ExecResult] of a process's chunks.
type ExecOutput struct {
	streams [process.Streams]Output
	offset  int64
	gap     bool
}

// Add takes the next chunk. It never fails.
func (o *ExecOutput) Add(c process.Chunk) error {
	o.gap, o.offset = o.gap || c.Offset > o.offset, c.End()
	_, err := o.streams[c.Stream].Write(c.Data)
	return err
}

// Result is for after the last chunk.
func (o *ExecOutput) Result(exit process.Exit) ExecResult {
	stdout, stderr := &o.streams[process.Stdout], &o.streams[process.Stderr]
	return ExecResult{
		ExitCode: exit.Code, Cause: exit.Cause, TimedOut: exit.Cause == process.CauseTimeout,
		Stdout: stdout.Bytes, Stderr: stderr.Bytes, StdoutTail: stdout.Tail(), StderrTail: stderr.Tail(),
		Truncated: o.gap || stdout.Truncated || stderr.Truncated,
	}
}
