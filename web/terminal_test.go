package web_test

import (
	"net"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/web/templates"
)

// lossy is a listener whose connections can lose all that the server sends, with no word to either end.
type lossy struct {
	net.Listener
	silent atomic.Bool
}

type lossyConn struct {
	net.Conn
	of *lossy
}

func (l *lossy) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return lossyConn{conn, l}, err
}

func (c lossyConn) Write(data []byte) (int, error) {
	if c.of.silent.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func TestATerminalTakesWholeCharactersAndSaysWhenItIsCutOff(t *testing.T) {
	t.Parallel()
	network := &lossy{Listener: servertest.Listen(t)}
	f := start(t, func(opts *servertest.Options) { opts.Listener = network })
	f.needCommands()
	key := f.working("acme", "chat")
	b := f.browse(templates.SessionPath(key))
	b.ExpectError("WebSocket")
	b.ClickText("Terminal")
	b.Type("input[name=reason]", "A look")
	b.ClickText("Open terminal")
	b.WaitText("#terminal-status", "Connected")
	b.Press(`echo "$((1+1))-ready"; read said; echo "$said" | wc -c | sed 's/$/-bytes/'` + "\r")
	b.WaitText("#terminal", "2-ready")
	b.Press("中文" + kb.Backspace + "\r")
	b.WaitText("#terminal", "4-bytes")

	network.silent.Store(true)
	b.WaitText("#terminal-status", "The server does not answer")
	b.Press("x")
	b.WaitText("#terminal-status", "is not sent")
	f.must(f.Auth.RemovePerson(t.Context(), "admin", byTester.Actor))
	network.silent.Store(false)
	b.WaitText("#terminal-status", "your sign-in has ended")
}
