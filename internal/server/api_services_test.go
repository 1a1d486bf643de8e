package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// serving starts a server whose default profile is this one.
func serving(t *testing.T, profile fleet.Profile) apiCaller {
	t.Helper()
	testenv.Program(t, "busybox", "apt-get install busybox-static")
	profile.Name = fleet.BaseProfile
	profile.Provider = "local"
	return commandsStart(t, servertest.Options{Profiles: []fleet.Profile{profile}, Background: true})
}

func slowWebApp() fleet.Profile {
	return fleet.Profile{
		Setup: "test -e index.html || echo first > index.html",
		Start: "sleep 0.3; echo listening; exec busybox httpd -f -p 127.0.0.1:3000",
		Ready: "busybox wget -qO- 127.0.0.1:3000",
	}
}

func (a apiCaller) wakingLink() string {
	a.t.Helper()
	return a.as(auth.App).want(http.StatusCreated, "POST "+apiChat+"/links", `{"port": 3000, "wake": true}`).text("url")
}

func TestCallsWaitForAServiceWhichComesBackWhenItDies(t *testing.T) {
	t.Parallel()
	a := serving(t, slowWebApp())
	apiEqual(t, "the first call's view", a.sh("busybox wget -qO- 127.0.0.1:3000"), "first\n")
	a.Person("sam", auth.Support).Get("/sessions/acme/chat-1").Want(http.StatusOK, "sleep 0.3; echo listening", "busybox wget")

	link := a.wakingLink()
	a.sh("busybox killall busybox")
	testenv.Eventually(t, commandPatience, "the app to be back", func() bool {
		_, _, body := a.visit(link)
		return body == "first\n" && len(a.get("/events?type=service.failed").list("items")) == 1
	})
}

func TestAServiceThatNeverGetsReadyLetsItsAgentIn(t *testing.T) {
	t.Parallel()
	a := serving(t, fleet.Profile{Start: "echo no such module >&2; exit 1", Ready: "false"})
	apiEqual(t, "a command", a.sh("echo in"), "in\n")
	link := a.wakingLink()
	testenv.Eventually(t, commandPatience, "the page to stop promising a start", func() bool {
		status, _, body := a.visit(link, "Accept", "text/html")
		return status == http.StatusBadGateway && strings.Contains(body, "does not answer")
	})
}

func TestOnlyABackendsLinkWakesASession(t *testing.T) {
	t.Parallel()
	a := serving(t, slowWebApp())
	a.sh("echo mine > index.html")
	const wake = `{"port": 3000, "wake": true}`
	a.as(auth.Support).refused(http.StatusForbidden, "forbidden", "POST "+apiChat+"/links", wake, "role app")
	a.refused(http.StatusForbidden, "forbidden", "POST "+apiChat+"/links", wake, "role app")
	a.as(auth.App).refused(http.StatusBadRequest, "invalid_request", "POST "+apiChat+"/links", `{"path": "/workspace/index.html", "wake": true}`, "port")
	link := a.wakingLink()
	persons := a.as(auth.Support).want(http.StatusCreated, "POST "+apiChat+"/links", `{"port": 3000}`).text("url")

	a.ok("POST "+apiChat+"/pause", "")
	a.wantVisit(persons, http.StatusServiceUnavailable, "does not wake")
	a.wantVisit(link, http.StatusOK, "mine")

	saved := a.checkpoint()
	a.sh("echo ruined > index.html")
	a.ok("POST "+apiChat+"/rewind", fmt.Sprintf(`{"checkpoint_id": %q}`, saved))
	testenv.Eventually(t, commandPatience, "the app after a rewind", func() bool {
		_, _, body := a.visit(link)
		return body == "mine\n"
	})

	suspension := a.suspend(`"tenant": "acme", "session": "chat-1"`)
	a.wantVisit(link, http.StatusForbidden, "suspended")
	a.call("DELETE "+suspension, `{"reason": "a mistake"}`)
	a.wantVisit(link, http.StatusOK, "mine")

	a.call("DELETE "+apiChat, "")
	a.wantVisit(link, http.StatusGone, "ended")
}

// echoApp answers with the request's line, and redirects to where its query says.
const echoApp = `/usr/bin/node -e 'require("http").createServer((q, a) => {
	const to = new URL(q.url, "http://x").searchParams.get("to");
	a.writeHead(to ? 302 : 200, to ? {Location: to} : {}).end(q.url);
}).listen(3000, "127.0.0.1")'`

func TestALinkPassesARequestsTargetOnAndKeepsRedirectsOnItsOrigin(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/node", "apt-get install nodejs")
	a := serving(t, fleet.Profile{Start: echoApp, Ready: "busybox wget -qO- 127.0.0.1:3000"})
	link := a.wakingLink()
	parsed, err := url.Parse(link)
	apiMust(t, err)
	for _, target := range []string{"/?z=1&ids=1;2;3&a=2", "/a%2Fb/%7e/../c//d?q=%zz+%20&&", "/x|y{z}?", "/%E2%82%ac"} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(a.URL, "http://"))
		apiMust(t, err)
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, parsed.Host)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		apiMust(t, err)
		seen, err := io.ReadAll(response.Body)
		apiMust(t, err)
		apiEqual(t, "the app's target", string(seen), target)
		response.Body.Close()
		conn.Close()
	}
	for to, want := range map[string]string{
		"http://localhost:3000/next?a=1":  link + "next?a=1",
		"http://127.0.0.1:3000":           link,
		"http://localhost:3001/other":     "http://localhost:3001/other",
		"http://localhost.example.com/in": "http://localhost.example.com/in",
	} {
		_, header, _ := a.visit(link + "?to=" + url.QueryEscape(to))
		apiEqual(t, "the redirect to "+to, header.Get("Location"), want)
	}
}

func TestViteReloadsAPageBehindAPreviewDomain(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/node", "apt-get install nodejs")
	packages, err := exec.Command("tar", "-C", testenv.Tool(t, "vite", "."), "-c", "node_modules").Output()
	apiMust(t, err)
	a := commandsStart(t, servertest.Options{PreviewDomain: "previews.test"})
	a.Admin.With("Content-Type", "application/x-tar").Do(http.MethodPut, "/api/v1"+apiChat+"/files?path=/workspace", string(packages)).Want(http.StatusOK)
	a.sh(`echo '<link rel="icon" href="data:,"><p id="said"></p><script type="module" src="/main.js"></script>' > index.html`)
	say := func(text string) {
		a.sh(`echo 'said.textContent = "` + text + `"; import.meta.hot.accept()' > main.js`)
	}
	browser := browsertest.New(t)
	for _, version := range []string{"5", "7"} {
		port := "517" + version
		say("before")
		server := a.start("exec /usr/bin/node node_modules/vite-"+version+"/bin/vite.js --port "+port, `"background": true`)
		a.awaitPort(port)
		link := a.want(http.StatusCreated, "POST "+apiChat+"/links", `{"port": `+port+`}`).text("url")
		apiEqual(t, "the page's status", browser.Open(link), http.StatusOK)
		browser.WaitText("#said", "before")
		browsertest.Eval[bool](browser, "window.samePage = true")
		// The page's socket may open after the first change.
		testenv.Eventually(t, commandPatience, "a hot reload in Vite "+version, func() bool {
			say("after")
			return browser.Text("#said") == "after"
		})
		apiEqual(t, "the page was kept", browsertest.Eval[bool](browser, "window.samePage === true"), true)
		browser.Open("about:blank")
		a.call("POST "+server+"/signal", `{"signal": "SIGKILL"}`)
	}
}

func TestAVisitorWaitsBehindAPlainPageAndAFailingPoolIsAnAlarm(t *testing.T) {
	t.Parallel()
	app := slowWebApp()
	app.Name = fleet.BaseProfile
	app.Provider = "local"
	app.Setup += `; echo '<link rel="icon" href="data:,"><h1>The app</h1>' > index.html`
	app.Start = "until test -e go; do sleep 0.1; done; " + app.Start
	app.Ready = ""
	broken := fleet.Profile{Name: "broken", Provider: "local", Warm: 2, Setup: "echo 'ERROR: No matching distribution found for pandsa' >&2; exit 1"}
	testenv.Program(t, "busybox", "apt-get install busybox-static")
	a := commandsStart(t, servertest.Options{Profiles: []fleet.Profile{app, broken}, Background: true})

	browser := browsertest.New(t)
	browser.ExpectError("status of 503")
	apiEqual(t, "the page's status", browser.Open(a.wakingLink()), http.StatusServiceUnavailable)
	browser.WaitText("h1", "Starting…")
	browser.Screenshots("starting")
	a.sh("touch go")
	browser.WaitText("h1", "The app")

	browser.Open(a.Invite("ada", auth.Admin))
	browser.ClickText("Accept and sign in")
	browser.WaitText("#attention", "The warm pool of broken cannot be filled")
	browser.Screenshots("pool-alarm")
	browser.ClickText("The warm pool of broken")
	browser.WaitText("#profiles", "No matching distribution")
	browser.CheckAccessible()
	browser.Screenshots("pool-failing")
}
