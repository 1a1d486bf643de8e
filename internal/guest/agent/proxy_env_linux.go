package agent

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sandboard/sandboard/internal/process"
)

// pointAtProxy sets the variables by which programs find the proxy, and trust its authority. A spec's own win.
func (h *host) pointAtProxy(r *http.Request, spec *process.Spec) error {
	if err := h.listenForOutbound(r); err != nil {
		return err
	}
	address := fmt.Sprint("http://127.0.0.1:", h.proxy.port())
	spec.Defaults = map[string]string{"NODE_USE_ENV_PROXY": "1"}
	// Some programs read only the lower case, and some only the upper.
	for name, value := range map[string]string{
		"http_proxy":  address,
		"https_proxy": address,
		"no_proxy":    "localhost,127.0.0.1,::1",
	} {
		spec.Defaults[name] = value
		spec.Defaults[strings.ToUpper(name)] = value
	}
	dir, err := h.proxy.trust.write(spec.Outbound.Authority)
	if err != nil {
		return nil //nolint:nilerr // A full disk must not stop the command that would free it.
	}
	spec.Defaults["NODE_EXTRA_CA_CERTS"] = filepath.Join(dir, authorityName)
	spec.Defaults["APT_CONFIG"] = filepath.Join(dir, aptName)
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "npm_config_cafile"} {
		spec.Defaults[name] = filepath.Join(dir, bundleName)
	}
	return nil
}

const (
	authorityName = "authority.pem"
	bundleName    = "bundle.pem"
	aptName       = "apt.conf"
)

// systemBundles are where each family of images has its roots.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}

// trust keeps the files that programs are pointed at. Most variables replace the system's roots, so the bundle has those too.
type trust struct {
	mu sync.Mutex
	// written describes what the files were made from.
	written string
}

func (t *trust) write(authority string) (dir string, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	dir = filepath.Join(spoolDir(), ".sandboard-trust")
	system, sources := "", authority
	for _, path := range systemBundles {
		if info, err := os.Stat(path); err == nil {
			system, sources = path, fmt.Sprint(authority, info.Size(), info.ModTime())
			break
		}
	}
	if _, err := os.Stat(filepath.Join(dir, bundleName)); err == nil && sources == t.written {
		return dir, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	for name, content := range map[string]string{
		authorityName: authority,
		bundleName:    read(system) + "\n" + authority,
		aptName:       fmt.Sprintf("Acquire::https::CAInfo %q;\n", filepath.Join(dir, bundleName)),
	} {
		// A command that is running must never find a part of one.
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path+".new", []byte(content), 0o644); err != nil { //nolint:gosec // A package manager's own user reads it.
			return "", err
		}
		if err := os.Rename(path+".new", path); err != nil {
			return "", err
		}
	}
	t.written = sources
	return dir, nil
}
