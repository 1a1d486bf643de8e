package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// recipe returns a file of deploy/host, with some of its text replaced.
func recipe(t *testing.T, name string, pairs ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("../../../deploy/host", name))
	must(t, err)
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(string(content), pairs[i]) {
			t.Fatalf("%s has no %q", name, pairs[i])
		}
	}
	return strings.NewReplacer(pairs...).Replace(string(content))
}

// certify writes the files that the recipe names. The certificate is its own authority.
func certify(t *testing.T, dir string, names ...string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "sample"}, DNSNames: names, NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "fullchain.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "privkey.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}

// front is nginx with the recipe's file. It listens on a socket in a folder, so that it needs no port.
type front struct {
	// authority is the file of the certificate to trust.
	authority string
	// port leads straight to it. proxy is for $HTTPS_PROXY, and leads there whatever name is asked for.
	port, proxy string
}

func startNginx(t *testing.T, dashboard, e2b string, changes ...string) front {
	nginx := testenv.Program(t, "/usr/sbin/nginx", "apt-get install nginx-light")
	dir, err := os.MkdirTemp("", "nginx") // A socket's path must be short.
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	certify(t, dir, "ops.example.com", "*.previews.example.net", "*.e2b.example.net")
	socket := filepath.Join(dir, "tls")
	site := recipe(t, "nginx.conf", append(changes,
		"listen 443", "listen unix:"+socket,
		"/etc/ssl/sandboard", dir,
		"127.0.0.1:8080", strings.TrimPrefix(dashboard, "http://"),
		"127.0.0.1:8081", strings.TrimPrefix(e2b, "http://"),
	)...)
	var temporary strings.Builder
	for _, kind := range strings.Fields("client_body proxy fastcgi uwsgi scgi") {
		fmt.Fprintf(&temporary, "%s_temp_path %s;\n", kind, dir)
	}
	config := fmt.Sprintf("daemon off; master_process off; pid %s/pid; error_log stderr;\nevents {}\nhttp {\naccess_log off;\n%s%s}\n", dir, &temporary, site)
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	cmd := exec.CommandContext(t.Context(), nginx, "-e", "stderr", "-c", filepath.Join(dir, "nginx.conf"))
	cmd.Stderr = t.Output()
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	testenv.Eventually(t, patience, "nginx", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	return front{authority: filepath.Join(dir, "fullchain.pem"), port: forwardTo(t, socket), proxy: tunnelTo(t, socket)}
}

func splice(near net.Conn, socket string) {
	defer near.Close()
	far, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, near)
	}()
	_, _ = io.Copy(near, far)
}

func forwardTo(t *testing.T, socket string) (port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go splice(near, socket)
		}
	}()
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port
}

func tunnelTo(t *testing.T, socket string) (url string) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if near, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
			splice(near, socket)
		}
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// reachedFrom makes an installation's commands find the recipe's names at this proxy.
func (f front) reachedFrom(in *installation) {
	in.env["HTTPS_PROXY"], in.env["SSL_CERT_FILE"] = f.proxy, f.authority
}
