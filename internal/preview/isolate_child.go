package preview

import (
	"bufio"
	"context"
	"io"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/preview/child"
	"github.com/sandboard/sandboard/internal/workspace"
)

// doJob is all that a child process does. isolate.go has the server's side.
func doJob(conn *child.Conn) error {
	var work job
	if err := conn.Receive(&work); err != nil {
		return err
	}
	server := &parent{conn: conn, deadline: work.Deadline}
	if work.HasLinks {
		work.Options.Links = server
	}
	s, err := open(context.Background(), parentFile{parent: server, entry: work.Entry}, work.Options)
	if err != nil {
		return err
	}
	if work.HasFiles {
		s.openCompanion = server.open
	}
	body, err := s.until(work.Deadline, s.view)
	made := &result{
		Warnings: s.out.Warnings,
		Notes:    s.out.Notes,
		Decoded:  s.out.Encoding.Name != "",
		Misread:  s.out.Misread,
	}
	if err != nil {
		made.Fallback = err.Error()
	} else {
		made.Body = body
	}
	return conn.Send(call{Result: made})
}

// parent is the server, as a child sees it. It implements [Links].
type parent struct {
	conn     *child.Conn
	deadline time.Time
}

func (p *parent) call(ctx context.Context, asked call) (reply, error) {
	var answer reply
	if err := p.conn.Send(asked); err != nil {
		return answer, err
	}
	if err := p.conn.Receive(&answer); err != nil || answer.Failure == "" {
		return answer, err
	}
	if _, bounded := ctx.Deadline(); bounded && !time.Now().Before(p.deadline) {
		// The server's timer fired before ours. Callers go by ctx to tell a late read from a failed one.
		<-ctx.Done()
		return answer, context.Cause(ctx)
	}
	return answer, errs.Errorf(answer.Failure, "the file cannot be read")
}

func (p *parent) Page(path workspace.Path) string  { return p.link(linkCall{Path: path}) }
func (p *parent) Image(path workspace.Path) string { return p.link(linkCall{Path: path, Image: true}) }

func (p *parent) link(asked linkCall) string {
	// If the connection has failed, then so will the sending of the result.
	answer, _ := p.call(context.Background(), call{Link: &asked})
	return answer.Address
}

func (p *parent) open(ctx context.Context, suffix string) (workspace.File, error) {
	answer, err := p.call(ctx, call{Open: &openCall{Suffix: suffix}})
	if err != nil {
		return nil, err
	}
	return parentFile{parent: p, number: answer.File, entry: answer.Entry}, nil
}

// parentFile is a file that the server holds open, and closes when the job ends.
type parentFile struct {
	parent *parent
	number int
	entry  workspace.Entry
}

func (f parentFile) Entry() workspace.Entry { return f.entry }
func (f parentFile) Close() error           { return nil }

func (f parentFile) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	// The buffer saves calls for a reader that asks for little at a time. Larger reads pass it by.
	const bufferBytes = 32 << 10
	stream := &parentStream{ctx: ctx, file: f, offset: offset, end: offset + length}
	return io.NopCloser(bufio.NewReaderSize(stream, int(min(length, bufferBytes)))), nil
}

type parentStream struct {
	ctx         context.Context
	file        parentFile
	offset, end int64
}

func (s *parentStream) Read(data []byte) (int, error) {
	length := min(int64(len(data)), s.end-s.offset, maxCallBytes)
	if length == 0 {
		return 0, io.EOF
	}
	asked := readCall{File: s.file.number, Offset: s.offset, Length: length, End: s.end}
	answer, err := s.file.parent.call(s.ctx, call{Read: &asked})
	if err != nil {
		return 0, err
	}
	if answer.Length == 0 {
		return 0, io.EOF
	}
	if err := s.file.parent.conn.ReceiveBytes(data[:answer.Length]); err != nil {
		return 0, err
	}
	s.offset += int64(answer.Length)
	return answer.Length, nil
}
