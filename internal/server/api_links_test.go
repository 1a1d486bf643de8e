package server_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// headersApp shows what reaches a web server, and tries to set a cookie for its siblings.
const headersApp = `mkdir -p cgi-bin; echo hello > index.html
printf '#!/bin/sh\necho "Set-Cookie: a=b; Domain=localhost; Path=/"; echo; env; cat' > cgi-bin/env; chmod +x cgi-bin/env
busybox httpd -f -p 127.0.0.1:3000`

func (a apiCaller) awaitPort(port string) {
	a.t.Helper()
	testenv.Eventually(a.t, commandPatience, "port "+port, func() bool { return strings.Contains(a.get(apiChat+"/resources").text("ports"), port) })
}

// visit asks our listener for a link's host, as a browser does for a name below localhost.
func (a apiCaller) visit(link string, header ...string) (int, http.Header, string) {
	a.t.Helper()
	request, err := http.NewRequestWithContext(a.t.Context(), http.MethodGet, link, nil)
	apiMust(a.t, err)
	request.URL.Scheme, request.URL.Host = "http", strings.TrimPrefix(a.URL, "http://")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	apiMust(a.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	apiMust(a.t, err)
	return response.StatusCode, response.Header, string(body)
}

func (a apiCaller) wantVisit(link string, status int, text string) {
	a.t.Helper()
	if got, _, body := a.visit(link); got != status || !strings.Contains(body, text) {
		a.t.Errorf("%s: %d %.200q, want %d with %q", link, got, body, status, text)
	}
}

func TestALinkReachesOnePortAndNoneOfOurCredentials(t *testing.T) {
	testenv.Program(t, "busybox", "apt-get install busybox-static")
	var later atomic.Int64
	a := commandsStart(t, servertest.Options{Now: func() time.Time { return time.Now().Add(time.Duration(later.Load())) }})
	a.start(headersApp, `"background": true`)
	a.awaitPort("3000")
	newLink := func(c apiCaller, body string) string {
		return c.want(http.StatusCreated, "POST "+apiChat+"/links", body).text("url")
	}
	link := newLink(a.as(auth.Support), `{"port": 3000, "expires_s": 60, "reason": "SUP-3"}`)
	if !regexp.MustCompile(`^http://3000-[a-z0-9]+\.localhost:` + a.URL[strings.LastIndex(a.URL, ":")+1:] + `/$`).MatchString(link) {
		t.Fatalf("the link is %s", link)
	}
	apiEqual(t, "the look's reason", a.Audit(auth.Filter{Action: auth.PortOpened})[0].Reason, "SUP-3")
	a.wantVisit(link, http.StatusOK, "hello")
	a.wantVisit(link+"api/v1/me", http.StatusNotFound, "requested URL")
	a.wantVisit(strings.Replace(link, "3000-", "3001-", 1), http.StatusNotFound, "never existed")
	a.wantVisit(newLink(a, `{"port": 3001}`), http.StatusBadGateway, "Nothing answers")

	for _, token := range []string{servertest.AdminToken, a.Token(auth.App)} {
		_, header, seen := a.visit(link+"cgi-bin/env", "Authorization", "Bearer "+token, "Cookie", "__Host-sandboard_1f=ours; theme=dark; sandboard_notice=ours")
		if strings.Contains(seen, token) || strings.Contains(seen, "ours") || !strings.Contains(seen, "theme=dark") {
			t.Errorf("the sandbox saw %s", seen)
		}
		apiEqual(t, "the app's cookie", header.Get("Set-Cookie"), "a=b; Path=/")
	}
	sam := a.Person("sam", auth.Admin).With("Origin", strings.TrimSuffix(link, "/")).With("Sec-Fetch-Site", "same-site")
	sam.Form("/sessions/acme/chat-1/pause").Want(http.StatusForbidden)
	sam.Get("/sessions/acme/chat-1/ports/3000").Want(http.StatusForbidden)

	a.ok("POST "+apiChat+"/pause", "")
	a.wantVisit(link, http.StatusServiceUnavailable, "does not wake")
	a.get(apiChat).has("state=paused")
	a.ok("POST "+apiChat+"/resolve", "")
	a.wantVisit(link, http.StatusOK, "hello")
	later.Store(int64(2 * time.Minute))
	a.wantVisit(link, http.StatusNotFound, "expired")
}

func TestALinkCarriesAWebSocketUntilItsMakerIsRevoked(t *testing.T) {
	testenv.Program(t, "busybox", "apt-get install busybox-static")
	a := commandsStart(t, servertest.Options{PublicURL: "https://ops.example.com", PreviewDomain: "*.Previews.example.net"})
	// The answer is for the key that RFC 6455 uses as its example.
	a.ok("PUT "+apiChat+"/file?path=/workspace/echo.sh", `while read -r line && [ ${#line} -gt 1 ]; do :; done
printf 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n'; cat`)
	a.start("busybox nc -l -p 3000 -e sh echo.sh", `"background": true`)
	a.awaitPort("3000")
	token := a.want(http.StatusCreated, "POST /tokens", `{"name": "backend", "role": "app"}`)
	backend := a
	backend.client = a.Bearer(token.text("token"))
	link := backend.want(http.StatusCreated, "POST "+apiChat+"/links", `{"port": 3000}`).text("url")
	if !strings.HasPrefix(link, "https://3000-") || !strings.HasSuffix(link, ".previews.example.net/") {
		t.Fatalf("the link is %s", link)
	}
	conn, err := net.Dial("tcp", strings.TrimPrefix(a.URL, "http://"))
	apiMust(t, err)
	defer conn.Close()
	apiMust(t, conn.SetDeadline(time.Now().Add(commandPatience)))
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n",
		strings.Trim(strings.TrimPrefix(link, "https:"), "/"))
	from := bufio.NewReader(conn)
	answer, err := http.ReadResponse(from, nil)
	apiMust(t, err)
	defer answer.Body.Close()
	apiEqual(t, "the status", answer.StatusCode, http.StatusSwitchingProtocols)
	frame := string([]byte{0x80 | websocket.TextMessage, 3}) + "hi\n"
	fmt.Fprint(conn, frame)
	echoed, err := from.ReadString('\n')
	apiMust(t, err)
	apiEqual(t, "the echo", echoed, frame)

	a.call("DELETE /tokens/"+token.text("id"), "").Want(http.StatusNoContent)
	if _, err := from.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("after the revocation the socket gives %v", err)
	}
	a.wantVisit(link, http.StatusNotFound, "withdrawn")
}

func TestALinkToAFileNeedsNoToken(t *testing.T) {
	a := apiStart(t, servertest.Options{})
	a.working(apiChat)
	link := a.want(http.StatusCreated, "POST "+apiChat+"/links", `{"path": "/workspace/report.txt"}`).text("url")
	status, header, body := a.visit(link, "Range", "bytes=4-")
	apiEqual(t, "the answer", fmt.Sprint(status, body), "206report")
	if !strings.HasPrefix(header.Get("Content-Disposition"), "attachment") || !strings.Contains(header.Get("Content-Security-Policy"), "sandbox") {
		t.Errorf("the file could act as a page of ours: %v", header)
	}
	apiEqual(t, "the look", a.Audit(auth.Filter{Action: auth.FileShared})[0].Path, "/workspace/report.txt")
	a.wantVisit(link+"x", http.StatusNotFound, "never existed")
	_, secret, _ := strings.Cut(a.want(http.StatusCreated, "POST "+apiChat+"/links", `{"port": 80}`).text("url"), "-")
	a.wantVisit(a.URL+"/shared?key="+strings.Split(secret, ".")[0], http.StatusNotFound, "never existed")
	a.refused(http.StatusNotFound, "file_not_found", "POST "+apiChat+"/links", `{"path": "/workspace/absent"}`)
	a.refused(http.StatusBadRequest, "invalid_request", "POST "+apiChat+"/links", `{"path": "/workspace/report.txt", "port": 80}`, "either")
}
