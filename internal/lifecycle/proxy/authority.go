package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// authority vouches for the hosts that get a credential. Its key comes from the server's own, so every
// replica has the same one, and it is stored nowhere. Only its certificate enters a sandbox.
type authority struct {
	deployment fleet.Deployment
	sealer     fleet.Sealer

	mu          sync.Mutex
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
	text        string
	// hostKey serves all hosts.
	hostKey *ecdsa.PrivateKey
}

// load is tried again after a failure, as of a disk that was full.
func (a *authority) load() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.certificate != nil {
		return nil
	}
	salt, err := a.sealer.Salt()
	if err != nil {
		return err
	}
	raw, err := hkdf.Key(sha256.New, salt, nil, "outbound authority of "+string(a.deployment), sha256.Size)
	if err != nil {
		return err
	}
	raw[0] >>= 1 // It must be less than the curve's order.
	if a.key, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), raw); err != nil {
		return err
	}
	if a.hostKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return err
	}
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: "Sandboard outbound authority"},
		NotBefore:             time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:              time.Date(2099, time.January, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	// With no randomness, each replica makes the same bytes.
	signed, err := x509.CreateCertificate(nil, template, template, a.key.Public(), a.key)
	if err != nil {
		return err
	}
	a.text = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
	a.certificate, err = x509.ParseCertificate(signed)
	return err
}

func (a *authority) certificatePEM() (string, error) {
	if err := a.load(); err != nil {
		return "", err
	}
	return a.text, nil
}

func (a *authority) issue(host string) (tls.Certificate, error) {
	if err := a.load(); err != nil {
		return tls.Certificate{}, err
	}
	const eitherWay = 24 * time.Hour // A sandbox's clock may be off.
	template := &x509.Certificate{
		Subject:     pkix.Name{Organization: []string{"Sandboard"}},
		NotBefore:   time.Now().Add(-eitherWay),
		NotAfter:    time.Now().Add(eitherWay),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.hostKey.Public(), a.key)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: a.hostKey}, err
}
