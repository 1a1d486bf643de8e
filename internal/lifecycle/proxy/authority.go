package proxy

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// authority vouches for the hosts that get a credential. Its key comes from the server's own, so every
// replica has the same one, and it is stored nowhere. Only its certificate enters a sandbox.
type authority struct {
	deployment fleet.Deployment
	sealer     fleet.Sealer

	mu      sync.Mutex
	current *issuer
}

// issuer is the authority as one set of the server's keys makes it.
type issuer struct {
	root
	salts [][]byte
	text  string
	// bridges are its certificate as the second key signs it, for a process that has only that key's root.
	bridges [][]byte
	// hostKey serves all hosts.
	hostKey *ecdsa.PrivateKey
}

type root struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// load is tried again after a failure, as of a disk that was full.
func (a *authority) load() (*issuer, error) {
	salts, err := a.sealer.Salts()
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current == nil || !slices.EqualFunc(a.current.salts, salts, bytes.Equal) {
		a.current, err = a.newIssuer(salts)
	}
	return a.current, err
}

func (a *authority) newIssuer(salts [][]byte) (_ *issuer, err error) {
	made := &issuer{salts: salts}
	if made.root, err = a.rootOf(salts[0]); err != nil {
		return nil, err
	}
	made.text = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: made.certificate.Raw}))
	for _, salt := range salts[1:] {
		other, err := a.rootOf(salt)
		if err != nil {
			return nil, err
		}
		template := *made.certificate
		template.SerialNumber = big.NewInt(2)
		bridge, err := x509.CreateCertificate(nil, &template, other.certificate, made.key.Public(), other.key)
		if err != nil {
			return nil, err
		}
		made.bridges = append(made.bridges, bridge)
	}
	if made.hostKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	return made, nil
}

func (a *authority) rootOf(salt []byte) (root, error) {
	raw, err := hkdf.Key(sha256.New, salt, nil, "outbound authority of "+string(a.deployment), sha256.Size)
	if err != nil {
		return root{}, err
	}
	raw[0] >>= 1 // It must be less than the curve's order.
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), raw)
	if err != nil {
		return root{}, err
	}
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return root{}, err
	}
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: fmt.Sprintf("Sandboard outbound authority %.4x", sha256.Sum256(public))},
		NotBefore:             time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:              time.Date(2099, time.January, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLen:            1,
	}
	// With no randomness, each replica makes the same bytes.
	signed, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return root{}, err
	}
	certificate, err := x509.ParseCertificate(signed)
	return root{key, certificate}, err
}

func (a *authority) certificatePEM() (string, error) {
	current, err := a.load()
	if err != nil {
		return "", err
	}
	return current.text, nil
}

func (a *authority) issue(host string) (tls.Certificate, error) {
	current, err := a.load()
	if err != nil {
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
	signed, err := x509.CreateCertificate(rand.Reader, template, current.certificate, current.hostKey.Public(), current.key)
	return tls.Certificate{Certificate: append([][]byte{signed}, current.bridges...), PrivateKey: current.hostKey}, err
}
