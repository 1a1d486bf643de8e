package archive

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// S3 names a bucket in S3-compatible storage. The bucket must exist.
type S3 struct {
	// Endpoint is a URL. Without a scheme it means https.
	Endpoint string
	Bucket   string
	// Prefix is the folder for archives within the bucket.
	Prefix string
	// Region, if empty, is asked of the server.
	Region       string
	AccessKey    string
	SecretKey    string
	SessionToken string
	// Credentials is "chain" to find them as AWS's own tools do, in place of the keys.
	Credentials string
}

// bucket is storage in S3.
type bucket struct {
	client minio.Core
	name   string
	prefix string
}

func newBucket(s S3, transport http.RoundTripper) (*bucket, error) {
	if !strings.Contains(s.Endpoint, "://") {
		s.Endpoint = "https://" + s.Endpoint
	}
	endpoint, err := url.Parse(s.Endpoint)
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("archives.s3.endpoint must be a URL with no user or path, such as https://s3.example.com")
	}
	if err := s3utils.CheckValidBucketName(s.Bucket); err != nil {
		return nil, fmt.Errorf("archives.s3.bucket: %w", err)
	}
	creds, err := s.credentials()
	if err != nil {
		return nil, err
	}
	lookup := minio.BucketLookupAuto
	if s3utils.IsGoogleEndpoint(*endpoint) {
		lookup = minio.BucketLookupPath // It also suits a bucket with dots in its name.
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: creds, Transport: transport, BucketLookup: lookup, Secure: endpoint.Scheme == "https", Region: s.Region, MaxRetries: 4,
	})
	if err != nil {
		return nil, fmt.Errorf("archives.s3.endpoint: %w", err)
	}
	return &bucket{*client, s.Bucket, strings.Trim(s.Prefix, "/")}, nil
}

func (s S3) credentials() (*credentials.Credentials, error) {
	switch keys := s.AccessKey + s.SecretKey + s.SessionToken; {
	case s.Credentials == "chain" && keys == "":
		// The last covers a pod's web identity, a container's role and an instance's.
		return credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{}}), nil
	case s.Credentials == "chain":
		return nil, errors.New("archives.s3 has both keys and credentials: chain; keep one")
	case s.Credentials != "":
		return nil, fmt.Errorf("archives.s3.credentials must be chain, or left out, not %q", s.Credentials)
	case s.AccessKey == "" || s.SecretKey == "":
		return nil, errors.New("archives.s3.access_key and archives.s3.secret_key are required, or else credentials: chain")
	}
	return credentials.NewStaticV4(s.AccessKey, s.SecretKey, s.SessionToken), nil
}

func (b *bucket) key(name string) string { return path.Join(b.prefix, name) }

func (b *bucket) Get(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	return b.get(ctx, name, fmt.Sprintf("bytes=%d-", offset))
}

func (b *bucket) getRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	return b.get(ctx, name, fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
}

func (b *bucket) get(ctx context.Context, name, byteRange string) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	options.Set("Range", byteRange)
	body, _, _, err := b.client.GetObject(ctx, b.name, b.key(name), options)
	response := minio.ToErrorResponse(err)
	// The client also calls a proxy's bare 404 a missing key. Only S3's own has a body.
	fromS3 := response.XMLName.Local != ""
	switch {
	case response.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return nil, damaged("%s is cut short", name)
	case response.Code == minio.NoSuchKey && fromS3:
		return nil, missing(name)
	case response.Code == minio.NoSuchKey || response.Code == minio.AccessDenied:
		// S3 may deny a missing key to a caller who cannot list the whole bucket.
		if b.lacks(ctx, name) {
			return nil, missing(name)
		}
	}
	return body, bucketError(ctx, err)
}

// lacks reports whether a listing proves that an object does not exist. It lists by the
// object's own key, which a policy that is limited to the prefix allows.
func (b *bucket) lacks(ctx context.Context, name string) bool {
	options := minio.ListObjectsOptions{Prefix: b.key(name), Recursive: true, MaxKeys: 1}
	for first := range b.client.ListObjectsIter(ctx, b.name, options) {
		return first.Err == nil && first.Key != b.key(name)
	}
	return ctx.Err() == nil
}

// Put sends the object in one request, with its checksum. None is much larger than a pack.
func (b *bucket) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	var body bytes.Buffer
	if err := write(&body); err != nil {
		return err
	}
	sum := md5.Sum(body.Bytes()) //nolint:gosec // It is the checksum that every S3 takes.
	_, err := b.client.PutObject(ctx, b.name, b.key(name), bytes.NewReader(body.Bytes()), int64(body.Len()),
		base64.StdEncoding.EncodeToString(sum[:]), "", minio.PutObjectOptions{DisableContentSha256: true})
	return bucketError(ctx, err)
}

func (b *bucket) Remove(ctx context.Context, names ...string) error {
	for _, name := range names {
		err := b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{})
		if err == nil && path.Ext(name) == ".zip" {
			err = b.abortUploads(ctx, name)
		}
		if err != nil {
			return bucketError(ctx, err)
		}
	}
	return nil
}

// abortUploads drops the parts of a zip that an earlier release did not finish sending. A
// policy that is limited to the prefix forbids listing those, which must not stop a deletion.
func (b *bucket) abortUploads(ctx context.Context, name string) error {
	err := b.client.RemoveIncompleteUpload(ctx, b.name, b.key(name))
	if minio.ToErrorResponse(err).Code == minio.AccessDenied {
		return nil
	}
	return err
}

func (b *bucket) List(ctx context.Context, dir string, deep bool, visit func(Object) error) error {
	prefix := b.key(dir) + "/"
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: deep}) {
		if object.Err != nil {
			return bucketError(ctx, object.Err)
		}
		name, isFolder := strings.CutSuffix(strings.TrimPrefix(object.Key, prefix), "/")
		if name != "" && (!deep || !isFolder) {
			if err := visit(Object{name, object.Size}); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func bucketError(ctx context.Context, err error) error {
	switch response := minio.ToErrorResponse(err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case response.StatusCode == http.StatusInsufficientStorage || strings.HasSuffix(response.Code, "QuotaExceeded"):
		return storageFull()
	case response.StatusCode == http.StatusForbidden || response.Code == minio.NoSuchBucket:
		return unavailable(err).WithCause(errRefused)
	}
	return unavailable(err)
}
