package dirsync_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/dirsync"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

func plain(err error) error { return err }

func sample(t testing.TB) ([]pt.Item, []byte) {
	items := []pt.Item{pt.Dir("d"), pt.File("d/\xff", "a"+strings.Repeat("\x00", 1<<20)+"b"), pt.File("empty", ""), pt.Link("l", "d")}
	var wire bytes.Buffer
	if err := dirsync.Send(&wire, pt.TreeOf(items...)); err != nil {
		t.Fatal(err)
	}
	return items, wire.Bytes()
}

func TestATreeTravelsWholeOrFails(t *testing.T) {
	items, wire := sample(t)
	pt.WantTree(t, dirsync.Receive(bytes.NewReader(wire), plain), items)
	if len(wire) > 10<<10 {
		t.Errorf("a hole took %d bytes", len(wire))
	}
	for cut := 0; cut < len(wire); cut += 1 + min(cut, len(wire)-cut)/50 {
		if _, err := pt.Collect(dirsync.Receive(bytes.NewReader(wire[:cut]), plain)); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("cut after %d bytes, it gave %v", cut, err)
		}
	}
}

func TestTheSendersFailureReachesTheReceiver(t *testing.T) {
	var wire bytes.Buffer
	_ = dirsync.Send(&wire, func(func(workspace.Entry, io.Reader) error) error { return fs.ErrPermission })
	if _, err := pt.Collect(dirsync.Receive(&wire, plain)); err == nil || err.Error() != fs.ErrPermission.Error() {
		t.Errorf("got %v", err)
	}
}

// A sandbox can send anything.
func FuzzReceive(f *testing.F) {
	_, wire := sample(f)
	f.Add(wire)
	f.Add([]byte("\x10\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		_ = dirsync.Receive(bytes.NewReader(wire), plain)(func(entry workspace.Entry, _ io.Reader) error {
			if entry.Size < 0 || entry.Mode != entry.Mode.Perm() || len(entry.Path) > 2*workspace.MaxPathLength {
				t.Errorf("got %+v", entry)
			}
			return nil
		})
	})
}
