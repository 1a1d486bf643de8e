package proxy

import (
	"crypto/x509"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/secret"
)

func TestAProcessThatTrustsEitherKeyGoesOnThroughARotation(t *testing.T) {
	before, after := strings.Repeat("old", 12), strings.Repeat("new", 12)
	with := func(first, second string) *authority {
		keys, err := secret.New(first, second, t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		return &authority{deployment: "test", sealer: keys}
	}
	trusts := func(process, server *authority) bool {
		roots, between := x509.NewCertPool(), x509.NewCertPool()
		root, _ := process.certificatePEM()
		roots.AppendCertsFromPEM([]byte(root))
		issued, _ := server.issue("api.example.com")
		chain, err := x509.ParseCertificates(slices.Concat(issued.Certificate...))
		if err != nil {
			t.Fatal(err)
		}
		for _, bridge := range chain[1:] {
			between.AddCert(bridge)
		}
		_, err = chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: between, DNSName: "api.example.com"})
		return err == nil
	}
	for _, process := range []*authority{with(before, ""), with(after, "")} {
		if !trusts(process, with(before, after)) || !trusts(process, with(after, before)) {
			t.Error("a process does not trust a replica that has both keys")
		}
	}
	if trusts(with(before, ""), with(after, "")) {
		t.Error("two keys make the same authority")
	}
}
