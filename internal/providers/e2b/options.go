package e2b

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/guest"
)

// The services that speak the protocol.
const (
	FlavorE2B  = "e2b"
	FlavorCube = "cube"
)

const (
	cloudDomain = "e2b.app"
	cubeDomain  = "cube.app"
	// defaultTimeout outlasts the default pause_after, and fits E2B's smallest plan.
	defaultTimeout     = 30 * time.Minute
	defaultConcurrency = 32
)

// Options configure a [Provider]. For E2B's cloud, Template and APIKey are enough.
type Options struct {
	Template string
	APIKey   string
	// APIURL is the control plane. Empty means https://api.{Domain}.
	APIURL string
	// GatewayURL, if set, is dialled in place of each sandbox's own host name.
	GatewayURL string
	// Domain ends the host names of sandboxes, unless the control plane gives one.
	Domain string
	// User runs commands and owns written files. Empty means "user".
	User string
	// Flavor is [FlavorE2B], the default, or [FlavorCube].
	Flavor string
	// Timeout is how long a new or resumed sandbox runs if nothing renews it.
	Timeout time.Duration
	// Concurrency caps the calls to the control plane that are under way at once.
	Concurrency int
	NoInternet  bool
	// Disk bounds what a sandbox writes. Zero leaves that to its own disk.
	Disk int64
	// Guest supplies the program that hosts processes. Without it there is only Exec.
	Guest *guest.Binaries
}

var (
	hostName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]+)?$`)
	// printable is what a header can carry.
	printable = regexp.MustCompile(`^[!-~]*$`)
)

// complete checks the options and fills in the defaults. Its errors name the
// keys of the configuration, and repeat no value that may hold a secret.
func (o Options) complete() (Options, error) {
	o.Flavor, o.User = cmp.Or(strings.ToLower(o.Flavor), FlavorE2B), cmp.Or(o.User, "user")
	o.Timeout, o.Concurrency = cmp.Or(o.Timeout, defaultTimeout), cmp.Or(o.Concurrency, defaultConcurrency)
	o.APIKey = strings.TrimSpace(o.APIKey)
	o.APIURL, o.GatewayURL = strings.TrimRight(o.APIURL, "/"), strings.TrimRight(o.GatewayURL, "/")
	routed := o.Domain != "" || o.GatewayURL != ""
	switch {
	case o.Flavor == FlavorE2B:
		o.Domain = cmp.Or(o.Domain, cloudDomain)
	case o.Flavor != FlavorCube:
		return o, fmt.Errorf("flavor must be %s or %s, not %q", FlavorE2B, FlavorCube, o.Flavor)
	case o.APIURL == "":
		return o, errors.New("api_url is required for CubeSandbox")
	default:
		o.Domain, routed = cmp.Or(o.Domain, cubeDomain), true
	}
	const cloudAPI = "https://api." + cloudDomain
	o.APIURL = cmp.Or(o.APIURL, "https://api."+o.Domain)
	switch {
	case strings.TrimSpace(o.Template) == "":
		return o, errors.New("template is required, such as base")
	case o.Timeout < time.Second:
		return o, fmt.Errorf("timeout must be positive and at least 1s, not %s", o.Timeout)
	case o.Concurrency < 0:
		return o, fmt.Errorf("concurrency must be positive, not %d", o.Concurrency)
	case !hostName.MatchString(o.Domain):
		return o, errors.New("domain must be a host name, such as sandboxes.example.com")
	case !printable.MatchString(o.APIKey):
		return o, errors.New("api_key holds a space or a character that is not ASCII")
	case o.APIKey == "" && o.APIURL == cloudAPI:
		return o, errors.New("api_key is required for E2B's cloud")
	case strings.Contains(o.User, ":"):
		return o, fmt.Errorf("user must be a user's name, not %q", o.User)
	case !routed && o.APIURL != cloudAPI:
		// Otherwise a private installation's files and tokens would go to E2B's cloud.
		return o, errors.New("api_url needs gateway_url or domain beside it, to say where the sandboxes are")
	}
	return o, errors.Join(checkURL("api_url", o.APIURL), checkURL("gateway_url", o.GatewayURL))
}

func checkURL(key, raw string) error {
	if raw == "" {
		return nil
	}
	u, err := url.Parse(raw)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(raw, "?#") {
		return fmt.Errorf("%s must be an http:// or https:// URL with no password or query", key)
	}
	return nil
}
