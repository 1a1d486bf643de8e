package archive_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/archive/s3test"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
)

func TestS3Hosts(t *testing.T) {
	s3 := s3test.Start(t)

	t.Run("the client takes the server for Google's", func(t *testing.T) {
		address, google := strings.TrimPrefix(s3.Endpoint, "http://"), s3
		google.Endpoint = "http://storage.googleapis.com"
		// Whatever the host's name, every connection goes to the test's own server.
		transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}}
		a := open(t, archive.Options{S3: &google, Transport: transport})
		for _, size := range []int{10, 20 << 20} {
			content := make([]byte, size)
			_, _ = rand.Read(content)
			items := []pt.Item{pt.File("data", string(content))}
			saved, err := trySave(t.Context(), a, pt.TreeOf(items...))
			must(t, err)
			pt.WantTree(t, a.Whole(t.Context(), saved), items)
		}
	})

	t.Run("a probe tells a refusal", func(t *testing.T) {
		must(t, open(t, archive.Options{S3: &s3}).Archiver.Probe(t.Context()))
		wrong := s3
		wrong.SecretKey = "wrong"
		if err := open(t, archive.Options{S3: &wrong}).Archiver.Probe(t.Context()); !archive.Refused(err) {
			t.Errorf("with a wrong key: %v", err)
		}
	})

	// Both are found before the chain would ask a role's endpoint, which is set to nowhere.
	chain := s3
	chain.AccessKey, chain.SecretKey, chain.Credentials = "", "", "chain"
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", s3.Endpoint+"/no-role")
	for _, name := range []string{"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"} {
		t.Setenv(name, "")
	}
	t.Run("credentials from variables", func(t *testing.T) {
		t.Setenv("AWS_ACCESS_KEY_ID", s3.AccessKey)
		t.Setenv("AWS_SECRET_ACCESS_KEY", s3.SecretKey)
		must(t, open(t, archive.Options{S3: &chain}).Archiver.Probe(t.Context()))
	})
	t.Run("credentials from a file", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "credentials")
		must(t, os.WriteFile(file, fmt.Appendf(nil, "[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n", s3.AccessKey, s3.SecretKey), 0o600))
		t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
		must(t, open(t, archive.Options{S3: &chain}).Archiver.Probe(t.Context()))
	})
	t.Run("a session token is sent", func(t *testing.T) {
		temporary, sent := s3, ""
		temporary.SessionToken = "sample-token"
		_ = through(t, temporary, func(r *http.Response) { sent = r.Request.Header.Get("X-Amz-Security-Token") }).Archiver.Probe(t.Context()) // This server knows no tokens.
		if sent != "sample-token" {
			t.Errorf("sent %q", sent)
		}
	})
}
