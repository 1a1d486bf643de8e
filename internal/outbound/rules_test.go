package outbound_test

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/outbound"
)

func listOf(t *testing.T, texts string) outbound.List {
	t.Helper()
	list, err := outbound.ParseList("allow", strings.Fields(texts))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestWhatIsAllowed(t *testing.T) {
	const public = "93.184.215.14"
	for _, c := range []struct {
		profile, keeps, denies string
		asked, resolves        string
		want                   outbound.Refusal
	}{
		{profile: "", asked: "pypi.org:443", resolves: public, want: outbound.RefusedByProfile},
		{profile: "PyPI.org", asked: "pypi.ORG.:443", resolves: public},
		{profile: "pypi.org", asked: "notpypi.org:443", resolves: public, want: outbound.RefusedByProfile},
		{profile: "pypi.org", asked: "a.pypi.org:443", resolves: public, want: outbound.RefusedByProfile},
		{profile: "pypi.org", asked: public + ":443", resolves: public, want: outbound.RefusedByProfile},
		{profile: "*.pypi.org", asked: "a.b.pypi.org:80", resolves: public},
		{profile: "*.pypi.org", asked: "pypi.org:443", resolves: public, want: outbound.RefusedByProfile},
		{profile: "*.pypi.org", asked: "evilpypi.org:443", resolves: public, want: outbound.RefusedByProfile},
		{profile: "pypi.org:443", asked: "pypi.org:22", resolves: public, want: outbound.RefusedByProfile},
		{profile: "*", asked: "any.example:22", resolves: "2606:2800::1"},

		{profile: "*", asked: "169.254.169.254:80", resolves: "169.254.169.254", want: outbound.RefusedAsPrivate},
		{profile: "0.0.0.0/0", asked: "10.0.0.1:80", resolves: "10.0.0.1", want: outbound.RefusedAsPrivate},
		{profile: "pypi.org", asked: "pypi.org:443", resolves: "127.0.0.1", want: outbound.RefusedAsPrivate},
		{profile: "*", asked: "a.example:80", resolves: "::ffff:10.0.0.1", want: outbound.RefusedAsPrivate},
		{profile: "*", asked: "a.example:80", resolves: "64:ff9b::a00:1", want: outbound.RefusedAsPrivate},
		{profile: "*", asked: "a.example:80", resolves: "2002:a00:1::", want: outbound.RefusedAsPrivate},
		{profile: "*", asked: "a.example:80", resolves: "fd00:ec2::254", want: outbound.RefusedAsPrivate},
		{profile: "*", asked: "a.example:80", resolves: "100.100.100.200", want: outbound.RefusedAsPrivate},
		{profile: "*", asked: "0.0.0.0:80", resolves: "0.0.0.0", want: outbound.RefusedAsPrivate},
		{profile: "10.0.3.7:443", asked: "10.0.3.7:443", resolves: "10.0.3.7"},
		{profile: "10.0.3.7:443 *", asked: "10.0.3.7:22", resolves: "10.0.3.7", want: outbound.RefusedAsPrivate},
		{profile: "mirror.corp 10.0.3.0/24", asked: "mirror.corp:443", resolves: "10.0.3.7"},

		{profile: "*", keeps: "pypi.org", denies: "*", asked: "pypi.org:443", resolves: public},
		{profile: "*", keeps: "pypi.org", denies: "0.0.0.0/0", asked: "npmjs.org:443", resolves: "2606:2800::1", want: outbound.RefusedBySession},
		{profile: "*", denies: "93.184.0.0/16", asked: "a.example:443", resolves: public, want: outbound.RefusedBySession},
		{profile: "*", keeps: public, denies: "*", asked: "a.example:443", resolves: public},
		{profile: "pypi.org", keeps: "npmjs.org", denies: "*", asked: "npmjs.org:443", resolves: public, want: outbound.RefusedByProfile},
		{profile: "*", keeps: "10.0.3.7", denies: "*", asked: "10.0.3.7:443", resolves: "10.0.3.7", want: outbound.RefusedAsPrivate},
	} {
		policy := outbound.Policy{
			Rules:     outbound.Rules{Allow: listOf(t, c.profile)},
			Narrowing: outbound.Narrowing{Allow: listOf(t, c.keeps), Deny: listOf(t, c.denies)},
		}
		host, port, _ := net.SplitHostPort(c.asked)
		target, err := outbound.ParseTarget(host, port)
		if got := policy.Check(target, netip.MustParseAddr(c.resolves)); err != nil || got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestNoOtherSpellingOfAnAddressPassesForAName(t *testing.T) {
	for _, host := range []string{"2130706433", "0x7f.1", "127.1", "0177.0.0.1", "fe80::1%eth0", "a b", "", "a..b", "user@host"} {
		if target, err := outbound.ParseTarget(host, "80"); err == nil {
			t.Errorf("%q was read as %v", host, target)
		}
	}
}

func TestBadEntriesAndCredentialsAreRefused(t *testing.T) {
	for _, text := range []string{"", "https://pypi.org", "pypi.org/simple", "pypi.*", "*pypi.org", "pypi.org:0", "pypi.org:https", "10.0.0.0/33"} {
		if _, err := outbound.ParseEntry(text); err == nil {
			t.Errorf("the entry %q was taken", text)
		}
	}
	const secret = "sample-secret"
	for _, c := range [][3]string{
		{"*.github.com", "Authorization", secret},
		{"10.0.0.0/8", "Authorization", secret},
		{"github.com", "Host", secret},
		{"github.com", "Two Words", secret},
		{"github.com", "Authorization", secret + "\r\nX: y"},
		{"github.com", "Authorization", ""},
	} {
		if _, err := outbound.NewCredential(c[0], c[1], c[2]); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}
