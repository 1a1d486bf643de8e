package server

import (
	"io"
	"net/http"

	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"
)

// ReflectionPath tells anyone how their request arrived, so that a check can try the proxy in front.
const ReflectionPath = "/.well-known/sandboard"

// Reflection holds nothing that its caller could not find out otherwise.
type Reflection struct {
	// URL is the server's public address.
	URL string `json:"url"`
	// E2B means that the listener is the one for that protocol.
	E2B       bool   `json:"e2b"`
	Host      string `json:"host"`
	WebSocket bool   `json:"websocket"`
	// Forwarded means that a proxy named the client, and Believed that the server takes that proxy's word.
	Forwarded bool `json:"forwarded"`
	Believed  bool `json:"believed"`
}

func (s *Server) reflect(r *Request) error {
	req := r.Request()
	if _, err := io.Copy(io.Discard, req.Body); err != nil {
		return TooLarge(MaxBody)
	}
	const stranger = "192.0.2.1"
	claimed := &http.Request{RemoteAddr: req.RemoteAddr, Header: http.Header{echo.HeaderXForwardedFor: {stranger}}}
	return r.JSON(http.StatusOK, Reflection{
		URL:       s.Site.URL(),
		E2B:       s.protocol != nil,
		Host:      req.Host,
		WebSocket: websocket.IsWebSocketUpgrade(req),
		Forwarded: req.Header.Get(echo.HeaderXForwardedFor) != "",
		Believed:  s.ClientAddress(claimed) == stranger,
	})
}
