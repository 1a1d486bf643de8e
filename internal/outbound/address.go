package outbound

import (
	"net/netip"
	"slices"
)

// PrivateIPv4 are the ranges that lead to a host's own networks, or to no single host at all.
var PrivateIPv4 = prefixes(
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
	"192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3",
	"168.63.129.16/32", // Azure's host agent answers at this public address.
)

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// Teredo and 6to4 lie among the global addresses, and hold an IPv4 address that may be private.
	tunnelledIPv6 = prefixes("2001::/32", "2002::/16")
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// IsPublic reports whether an address is of the internet at large.
func IsPublic(address netip.Addr) bool {
	address = address.Unmap()
	has := func(addresses netip.Prefix) bool { return addresses.Contains(address) }
	if address.Is4() {
		return !slices.ContainsFunc(PrivateIPv4, has)
	}
	return has(globalIPv6) && !slices.ContainsFunc(tunnelledIPv6, has)
}
