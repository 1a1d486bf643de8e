package proxy

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
)

func beginsTLS(sent *bufio.Reader) bool {
	const handshakeRecord = 0x16
	first, err := sent.Peek(1)
	return err == nil && first[0] == handshakeRecord
}

var errHelloRead = errors.New("the hello has been read")

// serverNameIn returns the name in a TLS handshake, if one begins the stream, and the whole stream again.
func serverNameIn(sent *bufio.Reader) (name string, whole io.Reader) {
	if !beginsTLS(sent) {
		return "", sent
	}
	var read bytes.Buffer
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) { //nolint:gosec // It never finishes.
		name = hello.ServerName
		return nil, errHelloRead
	}}
	_ = tls.Server(listeningConn{from: io.TeeReader(sent, &read)}, config).Handshake()
	return name, io.MultiReader(&read, sent)
}

// listeningConn sends nothing.
type listeningConn struct {
	net.Conn
	from io.Reader
}

func (c listeningConn) Read(data []byte) (int, error) { return c.from.Read(data) }
func (listeningConn) Write(data []byte) (int, error)  { return len(data), nil }
