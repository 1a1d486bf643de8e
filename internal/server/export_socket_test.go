package server

import (
	"strings"
	"time"
)

// HubKeeps is how many events a follower can be behind without reading the database.
const HubKeeps = hubKeeps

// SetSocketPatience changes how often sockets are pinged, how long a client may
// leave pings unanswered, and how long it may refuse to take more.
func (s *Server) SetSocketPatience(ping, silence, write time.Duration) {
	s.patience = patience{ping: ping, silence: silence, write: write}
}

// OpenSockets counts the sockets that are being served.
func (s *Server) OpenSockets() int { return int(s.sockets.Load()) }

// OpenViews counts the views that are being drawn.
func (s *Server) OpenViews() int {
	s.views.mu.Lock()
	defer s.views.mu.Unlock()
	return len(s.views.open)
}

// APIRoutes lists every registered route of the API, as "GET /api/v1/plans/:id".
func (s *Server) APIRoutes() (routes []string) {
	for _, r := range s.rules {
		if strings.HasPrefix(r.Path, apiRoot) {
			routes = append(routes, r.Method+" "+r.Path)
		}
	}
	return routes
}
