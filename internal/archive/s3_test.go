package archive_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/minio/minio-go/v7"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/archive/archivetest"
	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
)

// through returns an archiver whose every response from the server passes edit.
func through(t *testing.T, s3 archive.S3, edit func(*http.Response)) *archivetest.Store {
	server, err := url.Parse(s3.Endpoint)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(response *http.Response) error {
		edit(response)
		return nil
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	s3.Endpoint = front.URL
	return open(t, archive.Options{S3: &s3})
}

// stored returns the objects and the unfinished uploads under the prefix.
func stored(t *testing.T, s3 archive.S3) (keys []string) {
	client := s3test.Client(t, s3)
	for object := range client.ListObjects(t.Context(), s3.Bucket, minio.ListObjectsOptions{Prefix: s3.Prefix, Recursive: true}) {
		must(t, object.Err)
		keys = append(keys, object.Key)
	}
	for upload := range client.ListIncompleteUploads(t.Context(), s3.Bucket, s3.Prefix, true) {
		must(t, upload.Err)
		keys = append(keys, upload.Key)
	}
	return keys
}

func TestS3(t *testing.T) {
	server := s3test.Start(t)
	for name, test := range map[string]func(*testing.T, archive.S3){
		"ReadsLikeAWorkspace":            func(t *testing.T, s3 archive.S3) { conform(t, open(t, archive.Options{S3: &s3})) },
		"RequestsDoNotGrowWithFiles":     s3Requests,
		"NothingIsLeftBehind":            s3LeavesNothing,
		"OutageIsNotDamage":              s3Outage,
		"APolicyMayBeLimitedToThePrefix": s3PrefixPolicy,
		"AColdSaveReadsAnIndex":          s3ColdSave,
		"TheIndexIsOnlyACopy":            s3IndexIsACopy,
	} {
		s3 := server
		s3.Prefix = name + "/"
		t.Run(name, func(t *testing.T) { test(t, s3) })
	}
}

func s3Requests(t *testing.T, s3 archive.S3) {
	var requests atomic.Int64
	a := through(t, s3, func(*http.Response) { requests.Add(1) })
	items := []pt.Item{pt.File("big.bin", noise(20<<20))}
	for i := range 2000 {
		items = append(items, pt.File(fmt.Sprint(i), fmt.Sprint(i)))
	}
	saved := save(t, a, pt.TreeOf(items...))
	pt.WantTree(t, a.Whole(t.Context(), saved), items)
	if got, err := pt.ReadFile(t.Context(), a.Files(saved), pt.At("1999")); err != nil || got != "1999" {
		t.Errorf("got %q, %v", got, err)
	}
	if n := requests.Load(); n > 20 {
		t.Errorf("saving, restoring and reading one file took %d requests", n)
	}
}

func s3LeavesNothing(t *testing.T, s3 archive.S3) {
	a := open(t, archive.Options{S3: &s3})
	if _, err := trySave(t.Context(), a, brokenTree(20<<20, io.ErrUnexpectedEOF)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want the tree's error", err)
	}
	saved := save(t, a, pt.TreeOf(pt.File("a", "a")))
	_, err := minio.Core{Client: s3test.Client(t, s3)}.NewMultipartUpload(t.Context(), s3.Bucket, s3.Prefix+"a-cut.zip", minio.PutObjectOptions{})
	must(t, err)
	if keys := stored(t, s3); len(keys) != 3 || !strings.HasPrefix(keys[0], s3.Prefix+archivetest.Folder+"/"+string(saved.ID)) {
		t.Errorf("the bucket holds %v, want a record, a pack and one cut upload", keys)
	}
	if all, err := a.Archiver.Deployments(t.Context()); err != nil || !slices.Equal(all, []fleet.Deployment{archivetest.Deployment}) || len(verify(t, a)) != 1 {
		t.Errorf("the bucket's deployments are %v, %v", all, err)
	}
	a.Drop(t, saved, fleet.Checkpoint{ID: "a-cut"})
	if keys := stored(t, s3); len(keys) != 0 {
		t.Errorf("left behind: %v", keys)
	}
	wantCode(t, restoreError(t, a, saved), errs.CodeArchiveDamaged, "missing")
}

func s3Outage(t *testing.T, s3 archive.S3) {
	tree := pt.TreeOf(pt.File("a.bin", noise(1<<20)))
	saved := save(t, open(t, archive.Options{S3: &s3}), tree)
	answering := func(status int) *archivetest.Store {
		return through(t, s3, func(response *http.Response) {
			_ = response.Body.Close()
			response.StatusCode, response.Header, response.Body = status, http.Header{}, http.NoBody
		})
	}
	cut := through(t, s3, func(response *http.Response) {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(io.LimitReader(response.Body, 500_000), failIf(response.ContentLength > 500_000)), response.Body}
	})
	wrongKey, wrongBucket := s3, s3
	wrongKey.SecretKey, wrongBucket.Bucket = "wrong-secret", "no-such-bucket"
	for _, a := range []*archivetest.Store{
		cut, answering(http.StatusNotFound), open(t, archive.Options{S3: &wrongKey}), open(t, archive.Options{S3: &wrongBucket}),
	} {
		wantCode(t, restoreError(t, a, saved), errs.CodeProviderUnavailable, "archive storage")
	}
	_, err := trySave(t.Context(), open(t, archive.Options{S3: &wrongKey}), tree)
	wantCode(t, err, errs.CodeProviderUnavailable, "signature")
	_, err = trySave(t.Context(), answering(http.StatusInsufficientStorage), tree)
	wantCode(t, err, errs.CodeDiskFull, "full")
}

func failIf(fail bool) io.Reader {
	if fail {
		return iotest.ErrReader(errors.New("the connection broke"))
	}
	return strings.NewReader("")
}
