package archive_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/archive/archivetest"
	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

// denying answers as S3 does to a request that a policy does not allow.
func denying(t *testing.T, s3 archive.S3, denied func(*http.Response) bool) *archivetest.Store {
	return through(t, s3, func(response *http.Response) {
		if denied(response) {
			_ = response.Body.Close()
			response.StatusCode, response.Header = http.StatusForbidden, http.Header{}
			response.Body = io.NopCloser(strings.NewReader("<Error><Code>AccessDenied</Code></Error>"))
		}
	})
}

func s3PrefixPolicy(t *testing.T, s3 archive.S3) {
	toBucket := func(r *http.Response) bool { return strings.Trim(r.Request.URL.Path, "/") == s3.Bucket }
	outsidePrefix := func(r *http.Response) bool {
		query := r.Request.URL.Query()
		return toBucket(r) && (query.Has("uploads") || !strings.HasPrefix(query.Get("prefix"), s3.Prefix))
	}
	for deployment, denied := range map[fleet.Deployment]func(*http.Response) bool{
		"told-of-missing-keys": outsidePrefix,
		"denied-missing-keys":  func(r *http.Response) bool { return outsidePrefix(r) || r.StatusCode == http.StatusNotFound },
	} {
		ctx, a := t.Context(), denying(t, s3, denied)
		must(t, a.Archiver.Probe(ctx))
		if mark, err := a.Archiver.ReadMark(ctx, deployment); err != nil || mark != (fleet.Mark{}) {
			t.Fatalf("%s: before there is a mark: %v, %v", deployment, mark, err)
		}
		must(t, a.Archiver.WriteMark(ctx, deployment, fleet.Mark{}))
		items := []pt.Item{pt.File("a", "a")}
		saved := save(t, a, pt.TreeOf(items...))
		pt.WantTree(t, a.Whole(ctx, saved), items)
		a.Drop(t, saved, fleet.Checkpoint{ID: "a-zip"})
		wantCode(t, restoreError(t, a, saved), errs.CodeArchiveDamaged, "missing")
	}

	if err := denying(t, s3, toBucket).Archiver.Probe(t.Context()); !archive.Refused(err) {
		t.Errorf("with no right to list, the probe gave %v", err)
	}
	// An object that is there and denied is not missing.
	unreadable := denying(t, s3, func(r *http.Response) bool { return !toBucket(r) })
	if _, err := unreadable.Archiver.ReadMark(t.Context(), "told-of-missing-keys"); !archive.Refused(err) {
		t.Errorf("with no right to read, the mark gave %v", err)
	}
}

// saveMany leaves a large pack for each save, and returns the files of the last.
func saveMany(t *testing.T, a *archivetest.Store, saves int) (items []pt.Item) {
	const size = 200 << 10
	content := noise(saves * size)
	for i := range saves {
		items = append(items, pt.File(fmt.Sprintf("%02d", i), content[i*size:][:size]))
		save(t, a, pt.TreeOf(items...))
	}
	return items
}

var boundedRange = regexp.MustCompile(`^bytes=\d+-\d+$`)

func s3ColdSave(t *testing.T, s3 archive.S3) {
	const saves = 26
	warm := open(t, archive.Options{S3: &s3})
	items := saveMany(t, warm, saves)

	var mu sync.Mutex
	var gets, fetched int64
	cold := through(t, s3, func(r *http.Response) {
		if r.Request.Method != http.MethodGet || r.Request.URL.Query().Has("list-type") {
			return
		}
		if asked := r.Request.Header.Get("Range"); !boundedRange.MatchString(asked) {
			t.Errorf("asked for %q of %s", asked, path.Base(r.Request.URL.Path))
		}
		mu.Lock()
		defer mu.Unlock()
		gets, fetched = gets+1, fetched+r.ContentLength
	})
	cold.Rows = warm.Rows
	req := cold.Request(workspace.Source{Whole: pt.TreeOf(append(items, pt.File("small", "hi"))...)})
	// A sandbox would not send its unchanged files, so the save would not look for them in older checkpoints.
	req.Ready = req.Ready[:1]
	saved, err := cold.Try(t.Context(), req)
	must(t, err)
	mu.Lock()
	t.Logf("among %d packs, the save made %d GETs, of %d bytes", saves, gets, fetched)
	if gets > 8 || fetched > 200<<10 {
		t.Error("that is too much")
	}
	mu.Unlock()
	pt.WantTree(t, cold.Whole(t.Context(), saved), append(items, pt.File("small", "hi")))
}

func s3IndexIsACopy(t *testing.T, s3 archive.S3) {
	ctx, client, a := t.Context(), s3test.Client(t, s3), open(t, archive.Options{S3: &s3})
	items := saveMany(t, a, 9)
	key := s3.Prefix + archivetest.Folder + "/session.index"
	read := func() []byte {
		object, err := client.GetObject(ctx, s3.Bucket, key, minio.GetObjectOptions{})
		must(t, err)
		defer object.Close()
		data, err := io.ReadAll(object)
		must(t, err)
		return data
	}
	write := func(data []byte) {
		_, err := client.PutObject(ctx, s3.Bucket, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
		must(t, err)
	}
	index := read()
	flipped := slices.Clone(index)
	flipped[len(flipped)/2] ^= 1
	for _, data := range [][]byte{flipped, index[:len(index)/2], []byte("x"), index} {
		write(data)
		pt.WantTree(t, open(t, archive.Options{S3: &s3}).Whole(ctx, a.Rows[0]), items)
	}

	first, later := a.Rows[len(a.Rows)-1], slices.Clone(a.Rows[:len(a.Rows)-1])
	a.Drop(t, later...)
	for _, dropped := range later {
		if bytes.Contains(read(), []byte(dropped.ID)) {
			t.Errorf("the index still tells of %s", dropped.ID)
		}
	}
	write(index) // A replica that stalled may put an old one back.
	pt.WantTree(t, open(t, archive.Options{S3: &s3}).Whole(ctx, first), items[:1])
	a.Drop(t, first)
	if keys := stored(t, s3); len(keys) != 0 {
		t.Errorf("left behind: %v", keys)
	}
}
