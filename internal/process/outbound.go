package process

// ProxyPort is where a guest takes connections that are to leave the sandbox, unless something else has that port.
const ProxyPort = 49980

// MaxOutbound bounds those connections, for one sandbox.
const MaxOutbound = 256

// Outbound has a process pointed at the guest's proxy.
type Outbound struct {
	// Authority is the certificate, in PEM, by which it is to trust hosts that get a credential.
	Authority string
}
