package server_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/lifecycle/proxy"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/sampleweb"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const sampleKey = "sample-key-0123456789-one"

// outboundCaller has a server whose lookups are recorded, and whose every connection goes to the sample web.
type outboundCaller struct {
	apiCaller
	web    *sampleweb.Web
	config string
	// asked holds each name that was looked up, and each address that was dialled.
	asked *sync.Map
}

func outboundStart(t *testing.T) outboundCaller {
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	testenv.Program(t, "/usr/bin/curl", "apt-get install curl")
	a := outboundCaller{web: sampleweb.Start(t), config: configure(t, "", reloadable), asked: &sync.Map{}}
	a.apiCaller = apiStart(t, servertest.Options{ConfigFile: a.config, Background: true})
	a.Core.Proxy.Network = proxy.Network{Resolve: a.resolve, Dial: a.dial, Roots: a.web.Roots}
	a.allow(`api.example.test, mirror.example.test, inside.example.test`, sampleKey)
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	return a
}

func (a outboundCaller) resolve(_ context.Context, name string) ([]netip.Addr, error) {
	a.asked.Store(name, true)
	if name == "inside.example.test" {
		return []netip.Addr{netip.MustParseAddr("10.0.3.7")}, nil
	}
	return []netip.Addr{netip.MustParseAddr("203.0.113.5")}, nil
}

func (a outboundCaller) dial(_ context.Context, to netip.AddrPort) (net.Conn, error) {
	a.asked.Store(to.Addr().String(), true)
	switch to.Port() {
	case 80:
		return net.Dial("tcp", a.web.Plain.String())
	case 443:
		return net.Dial("tcp", a.web.Secure.String())
	}
	return nil, errors.New("nothing listens there")
}

func (a outboundCaller) allow(hosts, key string) {
	const profile = `profiles:
  - name: base
    setup: "curl -sS https://api.example.test/key > /tmp/set-up"
    outbound:
      allow: [%s]
      credentials: [{host: api.example.test, header: Authorization, value: "Bearer %s"}]`
	configure(a.t, a.config, reloadable+fmt.Sprintf(profile, hosts, key))
	a.ok("POST /config/reload", "").has("needs_restart=[]")
}

// says runs a line that may fail, and checks all that it prints.
func (a apiCaller) says(line, want string) apiObject {
	a.t.Helper()
	result := a.ok("POST "+apiChat+"/exec", fmt.Sprintf(`{"command": %q}`, line))
	if said := result.text("stdout") + result.text("stderr"); !strings.Contains(said, want) {
		a.t.Errorf("%s: no %q in %q", line, want, said)
	}
	return result
}

func TestACredentialIsAddedOutsideTheSandboxAndOnlyWhereItBelongs(t *testing.T) {
	t.Parallel()
	a := outboundStart(t)
	a.says("cat /tmp/set-up", `ends in "one"`)
	a.says("curl -sS -H 'Authorization: mine' https://api.example.test/key", `ends in "one"`)
	a.says("curl -sS http://api.example.test/key", `ends in ""`)
	a.says("curl -sS -H 'Host: mirror.example.test' https://api.example.test/key", "for no other host")
	a.cell("curl -sS https://api.example.test/key", `, "language": "bash"`).has(`stdout=a key that ends in "one"`)
	// Another host is not decrypted, so only its own certificate will do.
	a.says("curl -sS https://mirror.example.test/key", "certificate")
	a.ok("PUT "+apiChat+"/file?path=/workspace/roots.pem", string(a.web.RootsPEM))
	a.says("curl -sS --cacert roots.pem https://mirror.example.test/key", `ends in ""`)

	echoed := a.says("curl -sSi -d sent https://api.example.test/echo | tee echoed", "Bearer *****")
	searched := a.sh("(env; cat /proc/*/environ /proc/*/cmdline; grep -r '' /workspace /tmp) 2>/dev/null | grep -ac 'sample-key-[0]\\|PRIVATE KE[Y]'; true")
	if strings.Contains(echoed.text("stdout"), sampleKey) || searched != "0\n" {
		t.Errorf("the sandbox found a key %s times, and was told %q", searched, echoed.text("stdout"))
	}
	for _, page := range []string{"/providers", "/events", "/audit", "/sessions/acme/chat-1", apiRoot + "/config", apiRoot + apiChat} {
		a.Admin.Get(page).Want(http.StatusOK).Without(sampleKey)
	}

	a.allow("api.example.test", "sample-key-0123456789-two")
	a.says("curl -sS https://api.example.test/key", `ends in "two"`)
	a.Admin.Get(apiRoot + "/events").Want(http.StatusOK).Without("sample-key")
}

func TestWhatIsNotAllowedIsRefusedAndStandsBesideItsStep(t *testing.T) {
	t.Parallel()
	a := outboundStart(t)
	a.says("curl -sS http://mirror.example.test/zeros/100000 | wc -c", "100000")
	a.says("curl -sS http://other.example.test/secret-path", "the profile does not allow it")
	a.says("curl -sS https://other.example.test/", "403")
	a.says("curl -sS http://inside.example.test/", "its address is private")
	a.says("curl -sS --noproxy '*' http://mirror.example.test/", "Could not resolve")
	// The name in the handshake would pick another site at the same address.
	a.says("curl -sSk --connect-to ::mirror.example.test:443 https://hidden.example.test/key", "curl: (")
	for _, never := range []string{"other.example.test", "hidden.example.test", "10.0.3.7"} {
		if _, asked := a.asked.Load(never); asked {
			t.Errorf("the server asked for %s", never)
		}
	}
	a.get(apiChat + "/resources").has("ports=[]")

	hosts := map[string]apiObject{}
	for _, host := range a.get(apiChat + "/outbound").list("items") {
		hosts[host.text("host")+":"+host.text("port")] = host
	}
	if mirror := hosts["mirror.example.test:80"].has("allowed=true", "count=1", "last"); len(mirror.text("bytes")) != len("100000") {
		t.Errorf("the mirror is listed as %v", mirror)
	}
	hosts["hidden.example.test:443"].has("allowed=false")
	step := hosts["other.example.test:443"].has("allowed=false", "count=1", "bytes=0").text("step")
	a.get(apiChat + "/commands/" + step).has("command=curl -sS https://other.example.test/")
	a.Admin.Get(apiRoot + apiChat + "/outbound").Without("secret-path")
	for _, page := range []string{"", "/commands/" + step} {
		a.Admin.Get("/sessions/acme/chat-1"+page).Want(http.StatusOK, "It was refused <code>other.example.test</code>")
	}
	a.Person("vic", auth.Viewer).Get("/sessions/acme/chat-1").Want(http.StatusOK).Without("example.test")

	a.apply(a.want(http.StatusCreated, "POST /plans", `{"action": "erase", "tenant": "acme"}`), "")
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	a.get(apiChat + "/outbound").has("items=[]")
}

func TestANarrowingOrAReloadAlsoCutsWhatIsOpen(t *testing.T) {
	t.Parallel()
	a := outboundStart(t)
	download := func() string {
		a.sh("rm -f begun")
		command := a.start("curl -sSN http://mirror.example.test/slow > begun", "")
		a.sh("until [ -s begun ]; do sleep 0.02; done")
		return command
	}
	a.refused(http.StatusBadRequest, "invalid_request", "PUT "+apiChat, `{"outbound": {"allow": ["other.example.test"]}}`, "can only narrow")
	a.refused(http.StatusBadRequest, "invalid_request", "PUT "+apiChat, `{"outbound": {"allow": ["https://a/b"]}}`, "outbound.allow")

	open := download()
	a.ok("PUT "+apiChat, `{"outbound": {"allow": ["api.example.test"]}}`)
	a.ended(open).has("state=exited", "exit_code=18")
	a.ok("PUT "+apiChat, `{"title": "It stays narrow"}`)
	a.says("curl -sS http://mirror.example.test/key", "the session's own list")
	a.want(http.StatusCreated, "POST "+apiChat+"/fork", `{"id": "chat-2"}`)
	forked := a.ok("POST /tenants/acme/sessions/chat-2/exec", `{"command": "curl -sS http://mirror.example.test/key"}`)
	if !strings.Contains(forked.text("stdout"), "own list") {
		t.Errorf("a fork got %q", forked.text("stdout"))
	}

	a.ok("PUT "+apiChat, `{"outbound": {}}`)
	a.ok("POST "+apiChat+"/pause", "")
	open = download()
	a.allow("api.example.test", sampleKey)
	a.ended(open).has("state=exited", "exit_code=18")
}

func TestTheUsualProgramsNeedNothingSet(t *testing.T) {
	t.Parallel()
	for program, install := range map[string]string{"git": "git", "npm": "npm", "pip": "python3-pip", "apt-get": "apt"} {
		testenv.Program(t, "/usr/bin/"+program, "apt-get install "+install)
	}
	a := outboundStart(t)
	repository := t.TempDir()
	const commit = "git init -q && echo hello from git > a && git add a && git -c user.name=a -c user.email=a@example.com commit -qm a && git update-server-info"
	apiMust(t, exec.Command("sh", "-c", "cd "+repository+" && "+commit).Run())
	a.web.Mux.Handle("/git/", http.StripPrefix("/git", http.FileServer(http.Dir(repository+"/.git"))))
	uv, err := os.ReadFile(testenv.Program(t, "uv", "micromamba install uv"))
	apiMust(t, err)
	a.ok("PUT "+apiChat+"/file?path=/workspace/uv", string(uv))

	const site, hello = "https://api.example.test", "hello from the mirror"
	// A local sandbox has none of the system's packages, so this runs only the part of apt that downloads.
	const apt = "/usr/lib/apt/apt-helper download-file " + site + "/apt/Packages $PWD/Packages; cat Packages"
	for line, want := range map[string]string{
		"pip install -q --target a --index-url " + site + "/simple greeting && python3 a/greeting.py":                  hello,
		"chmod +x uv && ./uv pip install --target b --index-url " + site + "/simple greeting && python3 b/greeting.py": hello,
		"npm install --fetch-retries 0 --no-audit --registry " + site + "/npm greeting && node node_modules/greeting":  hello,
		"git clone -q " + site + "/git cloned && cat cloned/a":                                                         "hello from git",
		`python3 -c 'import urllib.request as r; print(r.urlopen("` + site + `/key").read())'`:                         "one",
		apt: "Package: greeting",
	} {
		a.says(line, want)
	}
}
