package e2bapi

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/server"
)

// egressJSON is the part of a network that can be changed later.
type egressJSON struct {
	Allow []string              `json:"allowOut,omitempty"`
	Deny  []string              `json:"denyOut,omitempty"`
	Rules map[string][]ruleJSON `json:"rules,omitempty"`

	Proxy map[string]json.RawMessage `json:"egressProxy,omitempty"`
	DNS   []string                   `json:"dnsServers,omitempty"`
}

type ruleJSON struct {
	Transform struct {
		Headers map[string]string `json:"headers"`
	} `json:"transform"`
}

type networkJSON struct {
	egressJSON
	Public     *bool    `json:"allowPublicTraffic,omitempty"`
	HostMask   string   `json:"maskRequestHost,omitempty"`
	HTTPSPorts []uint16 `json:"httpsPorts,omitempty"`
}

const everyAddress = "0.0.0.0/0"

func (e egressJSON) request(internet *bool) (req fleet.OutboundRequest, err error) {
	switch {
	case len(e.Proxy) > 0:
		return req, refuseField("network.egressProxy", "the server itself carries outbound connections")
	case len(e.DNS) > 0:
		return req, refuseField("network.dnsServers", "the server resolves names")
	case isFalse(internet):
		e.Deny = append(e.Deny, everyAddress)
	}
	var allowErr, denyErr error
	req.Allow, allowErr = outbound.ParseList("network.allowOut", e.Allow)
	req.Deny, denyErr = outbound.ParseList("network.denyOut", e.Deny)
	req.Credentials, err = e.credentials()
	return req, cmp.Or(allowErr, denyErr, err)
}

func (e egressJSON) credentials() (all []outbound.Credential, _ error) {
	for _, host := range slices.Sorted(maps.Keys(e.Rules)) {
		for _, rule := range e.Rules[host] {
			for _, header := range slices.Sorted(maps.Keys(rule.Transform.Headers)) {
				value := rule.Transform.Headers[header]
				if strings.Contains(value, "${e2b.") {
					return nil, refuseField("placeholders in network.rules", "there are no workload tokens or secrets")
				}
				credential, err := outbound.NewCredential(host, header, value)
				if err != nil {
					return nil, errs.Invalid("network.rules: %w", err)
				}
				all = append(all, credential)
			}
		}
	}
	if len(all) > outbound.MaxCredentials {
		return nil, errs.Invalid("network.rules sets %d headers; the limit is %d", len(all), outbound.MaxCredentials)
	}
	return all, nil
}

// applyTo leaves alone what a create does not mention, so that asking for a named session again never widens it.
func (n *networkJSON) applyTo(req *fleet.E2BRequest, internet *bool) error {
	if n == nil && !isFalse(internet) {
		return nil
	}
	n = cmp.Or(n, &networkJSON{})
	const longestMask = 300
	ports := fleet.E2BPorts{Private: isFalse(n.Public), HostMask: n.HostMask}
	switch {
	case len(n.HTTPSPorts) > 0:
		return refuseField("network.httpsPorts", "ports are reached over plain HTTP, on the sandbox's loopback")
	case len(n.HostMask) > longestMask || !httpguts.ValidHostHeader(ports.HostFor(1)):
		return errs.Invalid("network.maskRequestHost must be a host, such as localhost:${PORT}")
	}
	egress, err := n.request(internet)
	req.Outbound = &egress
	req.Ports = &ports
	return err
}

// networkOf leaves the header rules out, since their values are secrets.
func networkOf(session fleet.Session) networkJSON {
	return networkJSON{
		egressJSON: egressJSON{Allow: session.Outbound.Allow.Texts(), Deny: session.Outbound.Deny.Texts()},
		Public:     new(!session.E2B.Ports.Private),
		HostMask:   session.E2B.Ports.HostMask,
	}
}

func updateNetwork(r *server.Request, found app.E2BSandbox) error {
	body, err := readBody[struct {
		egressJSON
		Internet *bool `json:"allow_internet_access"`
	}](r)
	if err != nil {
		return err
	}
	req, err := body.request(body.Internet)
	if err != nil {
		return err
	}
	return done(r, found.SetOutbound(r.Ctx(), req))
}
