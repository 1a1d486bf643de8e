package preview

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/preview/child"
	"github.com/sandboard/sandboard/internal/preview/sqlite"
	"github.com/sandboard/sandboard/internal/workspace"
)

// This file is the server's side of a view that is made in a child process, and
// isolate_child.go is the child's. The server sends a job, and then answers the child's
// calls until one of them holds the result. No file is ever copied to disk.

// isolated reports whether the kind's view is made in a child process. That is so
// wherever a library may crash, allocate what a file tells it to, or run on with no
// way to stop it.
func (k Kind) isolated() bool {
	return k == KindParquet || k == KindDatabase || k == KindMarkdown || k == KindNotebook
}

func init() {
	gob.Register(&Table{})
	gob.Register(&Document{})
	gob.Register(&Notebook{})
	child.Main(doJob)
}

const (
	// windDown is the time that a child has, before it is killed, to hand in the rows that it has read.
	windDown = 500 * time.Millisecond
	// maxCallBytes is the most that one call reads.
	maxCallBytes = blockBytes
)

// job asks a child for a view.
type job struct {
	Entry workspace.Entry
	// Options has neither Links nor Files, which the child reaches by calls instead.
	Options            Options
	HasLinks, HasFiles bool
	Deadline           time.Time
}

// call is a message from the child. One of its fields is set.
type call struct {
	Read *readCall
	// Open asks for a file by what its name adds to that of the file being shown.
	Open   *openCall
	Link   *linkCall
	Result *result
}

type openCall struct{ Suffix string }

// readCall asks for Length bytes at Offset, as part of a stream that goes on to End.
type readCall struct {
	// File counts the files that were opened. The one being shown is number 0.
	File                int
	Offset, Length, End int64
}

type linkCall struct {
	Path  workspace.Path
	Image bool
}

// reply answers a call. Length bytes follow it.
type reply struct {
	Length  int
	File    int
	Entry   workspace.Entry
	Address string
	// Failure is the code of the call's error, if it had one.
	Failure errs.Code
}

type result struct {
	Body Body
	// Fallback is why there is no Body.
	Fallback        string
	Warnings, Notes []string
	// Decoded is set if the file was read as text.
	Decoded, Misread bool
}

// viewInChild is [renderer.view] in a child process.
func (s *renderer) viewInChild() (Body, error) {
	deadline, _ := s.ctx.Deadline()
	deadline = deadline.Add(-windDown)
	ctx, cancel := context.WithDeadline(s.ctx, deadline)
	defer cancel()
	server := &callServer{renderer: s, callCtx: ctx, files: []workspace.File{s.file}}
	defer server.close()

	work := job{Entry: s.out.Entry, Options: s.opts, Deadline: deadline}
	work.HasLinks, work.Options.Links = s.opts.Links != nil, nil
	work.HasFiles, work.Options.Files = s.opts.Files != nil, nil
	var made *result
	err := child.Run(s.ctx, func(conn *child.Conn) (err error) {
		made, err = server.serve(conn, work)
		return err
	})
	if err = cmp.Or(s.err, err); err != nil {
		return nil, err
	}
	if made.Decoded {
		s.out.Encoding, s.out.Misread = s.encoding, made.Misread
	}
	if made.Body == nil {
		return nil, errors.New(made.Fallback)
	}
	s.out.Warnings, s.out.Notes = made.Warnings, made.Notes
	return made.Body, nil
}

// callServer answers one child.
type callServer struct {
	*renderer
	callCtx context.Context
	files   []workspace.File
	// target is the file's path once links have been followed.
	target workspace.Path
	buffer []byte
	// stream stays open between calls, since opening one may be a round trip to the
	// provider. The call that goes on with it equals next, but for its length.
	stream io.ReadCloser
	next   readCall
}

func (c *callServer) serve(conn *child.Conn, work job) (*result, error) {
	if err := conn.Send(work); err != nil {
		return nil, err
	}
	for {
		var asked call
		if err := conn.Receive(&asked); err != nil {
			return nil, err
		}
		if asked.Result != nil {
			return asked.Result, nil
		}
		answer, data := c.answer(asked)
		if err := conn.Send(answer); err != nil {
			return nil, err
		}
		if err := conn.SendBytes(data); err != nil {
			return nil, err
		}
	}
}

func (c *callServer) answer(asked call) (answer reply, data []byte) {
	var err error
	switch {
	case asked.Read != nil:
		data, err = c.read(*asked.Read)
		answer.Length = len(data)
	case asked.Open != nil:
		answer, err = c.open(asked.Open.Suffix)
	case asked.Link != nil && asked.Link.Image:
		answer.Address = c.opts.Links.Image(asked.Link.Path)
	case asked.Link != nil:
		answer.Address = c.opts.Links.Page(asked.Link.Path)
	}
	if err == nil {
		return answer, data
	}
	// The child copes with the end of its time, and with a companion that has gone
	// or is no file. Any other failure is the request's.
	code := errs.CodeOf(err)
	ofShownFile := asked.Read != nil && asked.Read.File == 0
	ofCompanion := !ofShownFile && (code == errs.CodeFileNotFound || code == errs.CodeInvalid)
	if !ofCompanion && c.callCtx.Err() == nil {
		c.err = cmp.Or(c.err, err)
	}
	return reply{Failure: code}, nil
}

var errBadCall = errors.New("the process that makes a preview asked for something that it may not have")

func (c *callServer) read(asked readCall) ([]byte, error) {
	inRange := asked.Offset >= 0 && asked.Length > 0 && asked.Length <= min(maxCallBytes, asked.End-asked.Offset)
	if !inRange || asked.File < 0 || asked.File >= len(c.files) {
		return nil, errBadCall
	}
	if asked.File == 0 && asked.End <= int64(len(c.head)) {
		return c.head[asked.Offset:][:asked.Length], nil
	}
	if c.stream == nil || c.next != (readCall{File: asked.File, Offset: asked.Offset, End: asked.End}) {
		c.closeStream()
		stream, err := c.files[asked.File].Read(c.callCtx, asked.Offset, asked.End-asked.Offset)
		if err != nil {
			return nil, err
		}
		c.stream = stream
	}
	if int64(len(c.buffer)) < asked.Length {
		c.buffer = make([]byte, asked.Length)
	}
	n, err := readUpTo(c.stream, c.buffer[:asked.Length])
	c.next = readCall{File: asked.File, Offset: asked.Offset + int64(n), End: asked.End}
	if err != nil || c.next.Offset == asked.End {
		c.closeStream()
	}
	return c.buffer[:n], err
}

// readUpTo fills data unless the stream ends first. Unlike [io.ReadFull], it tells
// that end from a stream which fails with [io.ErrUnexpectedEOF].
func readUpTo(stream io.Reader, data []byte) (filled int, err error) {
	for filled < len(data) && err == nil {
		var n int
		n, err = stream.Read(data[filled:])
		filled += n
	}
	if errors.Is(err, io.EOF) {
		return filled, nil
	}
	return filled, err
}

// open gives a child the file again, or one of a database's companions, and nothing else.
func (c *callServer) open(suffix string) (reply, error) {
	if c.opts.Files == nil || suffix != "" && suffix != sqlite.WALSuffix && suffix != sqlite.JournalSuffix {
		return reply{}, errBadCall
	}
	c.closeStream()
	path := c.out.Entry.Path
	if suffix != "" {
		if err := c.findTarget(); err != nil {
			return reply{}, err
		}
		path = c.target + workspace.Path(suffix)
	}
	file, err := c.opts.Files.Open(c.callCtx, path)
	if err != nil {
		return reply{}, err
	}
	c.files = append(c.files, file)
	return reply{File: len(c.files) - 1, Entry: file.Entry()}, nil
}

// findTarget follows a link to a database, since SQLite keeps the companions beside the real file.
func (c *callServer) findTarget() error {
	if c.target != "" {
		return nil
	}
	entry, err := c.opts.Files.Stat(c.callCtx, c.out.Entry.Path)
	if err != nil {
		return err
	}
	if entry.Type != workspace.TypeSymlink {
		c.target = c.out.Entry.Path
		return nil
	}
	c.target, err = workspace.RealPath(c.callCtx, c.opts.Files, c.out.Entry.Path)
	return err
}

func (c *callServer) closeStream() {
	if c.stream != nil {
		c.stream.Close()
		c.stream = nil
	}
}

func (c *callServer) close() {
	c.closeStream()
	for _, file := range c.files[1:] {
		file.Close()
	}
}
