// Package s3test starts a private S3-compatible server, SeaweedFS, for a test.
package s3test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const identities = `{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
	"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`

// Start returns an empty bucket on a server that stops when the test ends.
func Start(t testing.TB) archive.S3 {
	t.Helper()
	weed := testenv.Program(t, "weed", "install SeaweedFS, such as conda-forge's seaweedfs")
	dir := t.TempDir()
	s3 := archive.S3{Bucket: "archives", Region: "us-east-1", AccessKey: "test-access", SecretKey: "test-secret"}
	config := filepath.Join(dir, "s3.json")
	if err := os.WriteFile(config, fmt.Appendf(nil, identities, s3.AccessKey, s3.SecretKey), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"-logtostderr", "server", "-s3", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.config=" + config, "-s3.port.iceberg=0",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", part, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", part, ports[2*i+1]))
		// SeaweedFS has no flag to put these elsewhere.
		t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, ports[2*i+1])) })
	}
	s3.Endpoint = fmt.Sprintf("http://127.0.0.1:%d", ports[0])

	var log strings.Builder
	server := exec.Command(weed, args...)
	server.Dir, server.Env, server.Stdout, server.Stderr = dir, []string{"HOME=" + dir}, &log, &log
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	running, exited := context.WithCancel(context.Background())
	go func() {
		_ = server.Wait()
		exited()
	}()
	stop := func() {
		_ = server.Process.Kill()
		<-running.Done()
	}
	t.Cleanup(stop)
	if err := awaitBucket(running, Client(t, s3), s3.Bucket); err != nil {
		stop()
		t.Fatalf("SeaweedFS did not come up: %v\n%s", err, log.String())
	}
	return s3
}

// Client lets a test look at the bucket for itself.
func Client(t testing.TB, s3 archive.S3) *minio.Client {
	t.Helper()
	client, err := minio.New(strings.TrimPrefix(s3.Endpoint, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(s3.AccessKey, s3.SecretKey, ""), Region: s3.Region, MaxRetries: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// awaitBucket waits for a write to work, which is later than the port opens.
func awaitBucket(ctx context.Context, client *minio.Client, bucket string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		_ = client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}) // The write tells whether it exists.
		if _, err = client.PutObject(ctx, bucket, "ready", strings.NewReader("ready"), 5, minio.PutObjectOptions{}); err == nil {
			return client.RemoveObject(ctx, bucket, "ready", minio.RemoveObjectOptions{})
		}
	}
	return fmt.Errorf("it exited or timed out; the last error was: %w", err)
}

func freePorts(t testing.TB, n int) []int {
	t.Helper()
	ports := make([]int, n)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports
}
