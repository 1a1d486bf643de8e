package shell

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/providers/shellfs"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// job is a script that a shell runs. Reading it gives the script's output, and
// then io.EOF if the script succeeded, or else an error such as *shellfs.ExitError.
type job struct {
	stdout     section
	stderr     sandbox.Output
	stderrDone chan struct{}
	done       chan struct{}
	err        error
}

func (j *job) Read(p []byte) (int, error) {
	if j.err != nil {
		return 0, j.err
	}
	n, err := j.stdout.Read(p)
	if err == nil {
		return n, nil
	}
	if errors.Is(err, io.EOF) {
		<-j.stderrDone
		if j.stdout.status != 0 {
			err = &shellfs.ExitError{Status: j.stdout.status, Stderr: strings.TrimSpace(string(j.stderr.Bytes))}
		}
	}
	j.err = err
	close(j.done)
	return n, err
}

// section reads a stream as far as a mark, which is followed by a status.
type section struct {
	from   *bufio.Reader
	mark   []byte
	status int
}

func (s *section) Read(p []byte) (int, error) {
	if rest, err := s.from.Peek(len(s.mark)); err != nil {
		if len(rest) > 0 {
			return s.from.Read(p)
		}
		return 0, err
	}
	ahead, _ := s.from.Peek(min(s.from.Buffered(), len(p)+len(s.mark)))
	switch at := bytes.Index(ahead, s.mark); {
	case at > 0:
		return s.from.Read(p[:min(len(p), at)])
	case at < 0: // The last bytes may be the start of the mark.
		return s.from.Read(p[:min(len(p), len(ahead)-len(s.mark)+1)])
	}
	line, err := s.from.ReadSlice('\n')
	if err == nil {
		s.status, err = strconv.Atoi(string(line[len(s.mark) : len(line)-1]))
	}
	if err != nil {
		return 0, fmt.Errorf("read a script's status: %w", err)
	}
	return 0, io.EOF
}
