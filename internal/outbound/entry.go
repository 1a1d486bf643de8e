// Package outbound decides what a sandbox may connect to. It does no I/O.
package outbound

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
)

// MaxEntries bounds a [List].
const MaxEntries = 1000

// Target is what a program asks to connect to.
type Target struct {
	// Host is a name in lower case, or an address.
	Host string `json:"host"`
	Port uint16 `json:"port"`
}

func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// Address returns the host, if that is an address.
func (t Target) Address() (netip.Addr, bool) {
	address, err := netip.ParseAddr(t.Host)
	return address, err == nil
}

// A name's last part begins with a letter, so that no resolver can take it for an address.
var hostName = regexp.MustCompile(`^([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9_-]{0,62}$`)

func cleanName(text string) (string, bool) {
	const longest = 253
	name := strings.TrimSuffix(strings.ToLower(text), ".")
	return name, len(name) <= longest && hostName.MatchString(name)
}

// ParseTarget reads a host and a port, as a request has them.
func ParseTarget(host, port string) (Target, error) {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return Target{}, errs.Invalid("%.20q is not a port", port)
	}
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		return Target{Host: address.Unmap().String(), Port: uint16(number)}, nil
	}
	name, ok := cleanName(host)
	if !ok {
		return Target{}, errs.Invalid("%.100q is not the name or the address of a host", host)
	}
	return Target{Host: name, Port: uint16(number)}, nil
}

// Entry is a name, *.name, an address, a range or *, with a port or for every port. It is stored as its text.
type Entry struct {
	text string
	// name ends the names that match if it begins with a dot. It is empty for *, and for addresses.
	name      string
	addresses netip.Prefix
	port      uint16
}

// ParseEntry takes any letter case.
func ParseEntry(text string) (Entry, error) {
	entry := Entry{text: strings.TrimSpace(text)}
	refusal := errs.Invalid("%.300q is not a name, *.name, an address, a range or *, with an optional :port", text)
	host := strings.Trim(entry.text, "[]")
	if bare, port, err := net.SplitHostPort(entry.text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return Entry{}, refusal
		}
		host, entry.port = bare, uint16(number)
	}
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		entry.addresses = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
		return entry, nil
	}
	if addresses, err := netip.ParsePrefix(host); err == nil {
		entry.addresses = addresses.Masked()
		return entry, nil
	}
	if host == "*" {
		return entry, nil
	}
	rest, isWildcard := strings.CutPrefix(host, "*.")
	name, ok := cleanName(rest)
	if !ok {
		return Entry{}, refusal
	}
	entry.name = name
	if isWildcard {
		entry.name = "." + name
	}
	return entry, nil
}

func (e Entry) String() string { return e.text }

// MarshalText implements [encoding.TextMarshaler].
func (e Entry) MarshalText() ([]byte, error) { return []byte(e.text), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (e *Entry) UnmarshalText(text []byte) (err error) {
	*e, err = ParseEntry(string(text))
	return err
}

// IsOneHost reports whether it is a single name or a single address.
func (e Entry) IsOneHost() bool {
	return e.addresses.IsSingleIP() || e.name != "" && !strings.HasPrefix(e.name, ".")
}

// isEverything takes a range of no bits for *, since nobody who writes one means their own network.
func (e Entry) isEverything() bool { return e.name == "" && e.addresses.Bits() <= 0 }

func (e Entry) isAddresses() bool { return e.addresses.Bits() > 0 }

func (e Entry) hasPort(port uint16) bool { return e.port == 0 || e.port == port }

func (e Entry) hasName(name string) bool {
	return e.name == name || strings.HasPrefix(e.name, ".") && strings.HasSuffix(name, e.name)
}

// Matches goes by the target as it was asked for, and not by what a name resolves to.
func (e Entry) Matches(target Target) bool {
	if address, ok := target.Address(); ok {
		return e.isEverything() && e.hasPort(target.Port) || e.names(address, target.Port)
	}
	return e.hasPort(target.Port) && (e.isEverything() || e.hasName(target.Host))
}

// names reports whether the entry is an address or a range, and has this one.
func (e Entry) names(address netip.Addr, port uint16) bool {
	return e.isAddresses() && e.hasPort(port) && e.addresses.Contains(address)
}

// overlaps reports whether both could match one target.
func (e Entry) overlaps(other Entry) bool {
	switch {
	case e.port != 0 && !other.hasPort(e.port):
		return false
	case e.isEverything():
		return !other.isAddresses() || IsPublic(other.addresses.Addr())
	case other.isEverything():
		return true
	case e.isAddresses() || other.isAddresses():
		return e.addresses.Overlaps(other.addresses)
	}
	return e.hasName(other.name) || other.hasName(e.name)
}

// List is some entries. It is never changed in place.
type List []Entry

// ParseList names the field in its errors.
func ParseList(field string, texts []string) (list List, _ error) {
	if len(texts) > MaxEntries {
		return nil, errs.Invalid("%s has %d entries; the limit is %d", field, len(texts), MaxEntries)
	}
	for _, text := range texts {
		entry, err := ParseEntry(text)
		if err != nil {
			return nil, errs.Invalid("%s: %w", field, err)
		}
		list = append(list, entry)
	}
	return list, nil
}

// Everything is the list that has only *.
func Everything() List { return List{{text: "*"}} }

// Texts returns the entries as they were written.
func (l List) Texts() []string {
	texts := make([]string, len(l))
	for i, entry := range l {
		texts[i] = entry.text
	}
	return texts
}

func (l List) matches(target Target) bool {
	return slices.ContainsFunc(l, func(e Entry) bool { return e.Matches(target) })
}

func (l List) names(address netip.Addr, port uint16) bool {
	return slices.ContainsFunc(l, func(e Entry) bool { return e.names(address, port) })
}
