package shellfs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/sandboard/sandboard/internal/providers/tarstream"
	"github.com/sandboard/sandboard/internal/workspace"
)

// maxHeldFolders bounds the folders that wait for the end of a walk.
const maxHeldFolders = 100_000

// Walk implements [workspace.Bulk]. Only at its end does find say which folders it could
// not list, so folders are visited last.
func (f FS) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	output, err := f.Start(ctx, "walk "+Quote(req.Dir)+" "+strings.Join(workspace.ToolFolders, " "))
	if err != nil {
		return err
	}
	defer output.Close()
	var folders []workspace.Entry
	records := bufio.NewReaderSize(output, 64<<10)
	entry, err := readPathRecord(req.Dir, records)
	for ; err == nil; entry, err = readPathRecord(req.Dir, records) {
		if entry.Type == workspace.TypeDir && len(folders) < maxHeldFolders {
			folders = append(folders, entry)
		} else if err := visit(entry); err != nil {
			return err
		}
	}
	complaints, tolerable := aboutEntries(err)
	if err != io.EOF && !tolerable { //nolint:errorlint // Only a bare EOF is a good end.
		return f.explain(req.Dir, err)
	}
	shut := workspace.PathSet{}
	for _, match := range deniedPath.FindAllStringSubmatch(complaints, -1) {
		shut[req.Dir+"/"+workspace.Path(match[1])] = true
	}
	for _, folder := range folders {
		if shut[folder.Path] {
			folder.Problem = workspace.Denied(folder.Path).Error()
		}
		if err := visit(folder); err != nil {
			return err
		}
	}
	return nil
}

var (
	// deniedPath matches what GNU's and busybox's find say of a folder that they may not list.
	deniedPath = regexp.MustCompile(`(?m)^find: '?\./(.*?)'?: Permission denied$`)
	// oneEntry matches a complaint that leaves the rest of a walk or a pack whole.
	oneEntry = regexp.MustCompile(`: (Permission denied|File name too long)$`)
)

// aboutEntries reports whether a script's only failure is that some entries could not be read.
func aboutEntries(err error) (complaints string, _ bool) {
	exit, failed := errors.AsType[*ExitError](err)
	if !failed || exit.Status >= statusNotFound || exit.Stderr == "" {
		return "", false
	}
	for line := range strings.SplitSeq(exit.Stderr, "\n") {
		if !oneEntry.MatchString(line) && !harmless.MatchString(line) {
			return "", false
		}
	}
	return exit.Stderr, true
}

// readPathRecord reads "fields|./path//", an entry under dir. It returns the stream's own
// error between records only.
func readPathRecord(dir workspace.Path, from *bufio.Reader) (workspace.Entry, error) {
	head, err := from.ReadSlice('/')
	if err != nil && strings.TrimSpace(string(head)) == "" {
		return workspace.Entry{}, err
	}
	fields, _, _ := strings.Cut(string(head), "|")
	path := append([]byte(dir), '/')
	for err == nil && len(path) <= 2*workspace.MaxPathLength {
		var name []byte
		name, err = from.ReadSlice('/')
		if string(name) == "/" {
			break
		}
		path = append(path, name...)
	}
	if _, exited := errors.AsType[*ExitError](err); exited || errors.Is(err, io.EOF) {
		return workspace.Entry{}, io.ErrUnexpectedEOF
	}
	if err != nil {
		return workspace.Entry{}, err
	}
	found := workspace.Path(path[:len(path)-1])
	if !found.IsBelow(dir) || len(path) > 2*workspace.MaxPathLength {
		return workspace.Entry{}, fmt.Errorf("the sandbox listed the impossible path %.100q", found)
	}
	record, err := ParseRecord(found, fields)
	return record.Entry, err
}

// Pack implements [workspace.Bulk].
func (f FS) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		pack := func() (io.ReadCloser, error) {
			output, err := f.Start(ctx, "pack "+Quote(dir))
			return partlyPacked{output}, err
		}
		return f.explain(dir, tarstream.Read(pack, ".").Moved(workspace.Root, dir)(visit))
	}
}

// partlyPacked is tar's output, which may lack what tar could not read.
type partlyPacked struct{ io.ReadCloser }

func (p partlyPacked) Read(into []byte) (int, error) {
	n, err := p.ReadCloser.Read(into)
	if _, tolerable := aboutEntries(err); tolerable {
		return n, io.EOF
	}
	return n, err
}
