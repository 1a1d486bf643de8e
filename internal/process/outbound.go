package process

import "io"

// ProxyPort is where a guest takes connections that are to leave the sandbox, unless something else has that port.
const ProxyPort = 49980

// MaxOutbound bounds those connections, for one sandbox.
const MaxOutbound = 256

// Outbound has a process pointed at the guest's proxy.
type Outbound struct {
	// Authority is the certificate, in PEM, by which it is to trust hosts that get a credential.
	Authority string
}

// Relay copies a download until either side ends. Each piece costs a trip through the provider, so
// a fast one gets a large buffer. Most connections carry little, and keep a small one.
func Relay(to io.Writer, from io.Reader) {
	const small, large = 16 << 10, 256 << 10
	for buffer := make([]byte, small); ; {
		n, err := from.Read(buffer)
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
		if n == small && len(buffer) == small {
			buffer = make([]byte, large)
		}
	}
}
