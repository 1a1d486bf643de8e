// Package sampleweb is what tests' sandboxes reach through their outbound rules: a package
// mirror and an API that wants a key, on this machine's loopback.
package sampleweb

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"testing"
	"time"
)

// Web serves the same pages in the clear and over TLS.
type Web struct {
	Plain, Secure netip.AddrPort
	// Roots and RootsPEM vouch for Secure, under its address and as any name below example.test.
	Roots    *x509.CertPool
	RootsPEM []byte
	// Mux takes a test's further pages.
	Mux *http.ServeMux
}

// Start listens at two addresses other than 127.0.0.1, which programs would take for their own sandbox.
func Start(t testing.TB) *Web {
	t.Helper()
	web := &Web{Mux: http.NewServeMux()}
	web.addAPI()
	web.addMirror(t)
	plain := web.listen(t, "127.0.0.2")
	plain.Start()
	secure := web.listen(t, "127.0.0.3")
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{web.certify(t)}, MinVersion: tls.VersionTLS12}
	secure.StartTLS()
	web.Plain = netip.MustParseAddrPort(plain.Listener.Addr().String())
	web.Secure = netip.MustParseAddrPort(secure.Listener.Addr().String())
	return web
}

func (w *Web) listen(t testing.TB, address string) *httptest.Server {
	listener, err := net.Listen("tcp", address+":0")
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler:           w.Mux,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}}
	t.Cleanup(func() { _ = server.Config.Close() })
	return server
}

func (w *Web) certify(t testing.TB) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		DNSNames:              []string{"*.example.test"},
		IPAddresses:           []net.IP{net.ParseIP("127.0.0.3")},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "Sample web"
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	w.RootsPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	w.Roots = x509.NewCertPool()
	w.Roots.AppendCertsFromPEM(w.RootsPEM)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}
}

func (w *Web) addAPI() {
	// Its answer tells keys apart, and holds none.
	w.Mux.HandleFunc("/key", func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Authorization")
		_, _ = fmt.Fprintf(w, "a key that ends in %q", key[max(len(key)-3, 0):]) //nolint:gosec // It is not HTML.
	})
	w.Mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Seen", r.Header.Get("Authorization"))
		_ = r.Header.Write(w)
		_, _ = io.Copy(w, r.Body)
	})
	w.Mux.HandleFunc("/zeros/{size}", func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.PathValue("size"))
		w.Header().Set("Content-Length", strconv.Itoa(size))
		for block := make([]byte, 256<<10); size > 0; size -= len(block) {
			if _, err := w.Write(block[:min(size, len(block))]); err != nil {
				return
			}
		}
	})
	w.Mux.HandleFunc("/slow", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "begun\n")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
		case <-time.After(5 * time.Minute):
		}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
