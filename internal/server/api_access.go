package server

import (
	"net/http"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
)

func (s *Server) accessAPI(a *api) {
	a.tag = "Access"
	answer(a, endpoint{route: "GET /me", right: auth.SignedIn, id: "me", summary: "Describe the caller"}, s.apiMe)
	answer(a, endpoint{route: "POST /tokens", right: auth.Manage, id: "create-token", summary: "Create a token, which is shown once", status: http.StatusCreated}, s.apiNewToken)
	answer(a, endpoint{route: "GET /tokens", right: auth.Manage, id: "list-tokens", summary: "List tokens, newest first"}, s.apiTokens)
	perform(a, endpoint{route: "DELETE /tokens/{id}", right: auth.Manage, id: "revoke-token", summary: "Revoke a token at once"}, s.apiRevoke)
	answer(a, endpoint{route: "POST /invitations", right: auth.Manage, id: "invite", summary: "Make a one-time link that signs a person in", status: http.StatusCreated}, s.apiInvite)

	a.tag = "Audit"
	answer(a, endpoint{route: "GET /audit", right: auth.ReadAudit, id: "list-audit", summary: "List the audit, newest first"}, s.apiAudit)
	perform(a, endpoint{route: "GET /audit/export", right: auth.ReadAudit, id: "export-audit", summary: "Export all of the audit that matches", gives: []string{csvType, jsonLinesType}}, s.apiExport)
}

// GranteeJSON is a person or a token, with what they may do.
type GranteeJSON struct {
	Name    string    `json:"name" doc:"Shown in history and the audit."`
	Role    auth.Role `json:"role" enum:"viewer,support,admin,app"`
	Tenants []string  `json:"tenants,omitempty" doc:"Leave it out, or give [\"*\"], for all. An empty list is refused."`
}

type meJSON struct {
	GranteeJSON
	Expires time.Time `json:"expires,omitzero"`
}

func (s *Server) apiMe(c *call, _ *struct{}) (meJSON, error) {
	return meJSON{GranteeJSON{c.who.Name, c.who.Role, c.who.Tenants()}, c.who.Expires}, nil
}

type tokenJSON struct {
	ID auth.ID `json:"id"`
	GranteeJSON
	Token     auth.Secret `json:"token,omitempty" doc:"Only in the answer that creates it."`
	Created   time.Time   `json:"created"`
	CreatedBy string      `json:"created_by"`
	Expires   time.Time   `json:"expires,omitzero"`
	LastUsed  time.Time   `json:"last_used,omitzero" doc:"To the minute."`
}

func tokenJSONOf(c auth.Credential) tokenJSON {
	return tokenJSON{
		ID: c.ID, GranteeJSON: GranteeJSON{c.Name, c.Role, c.Tenants()},
		Created: c.Created.UTC(), CreatedBy: c.CreatedBy, Expires: c.Expires.UTC(), LastUsed: c.LastUsed,
	}
}

type newTokenJSON struct {
	GranteeJSON
	Expires time.Time `json:"expires,omitzero" doc:"Leave it out for never."`
}

func (s *Server) apiNewToken(c *call, in *struct{ Body newTokenJSON }) (tokenJSON, error) {
	grant, err := auth.NewGrant(in.Body.Role, in.Body.Tenants)
	if err != nil {
		return tokenJSON{}, err
	}
	token, secret, err := s.auth.NewToken(c.ctx(), in.Body.Name, grant, in.Body.Expires, c.who.Actor())
	out := tokenJSONOf(token)
	out.Token = secret
	return out, err
}

func (s *Server) apiTokens(c *call, in *PageParams) (listJSON[tokenJSON], error) {
	tokens, err := s.auth.Credentials(c.ctx(), auth.KindToken)
	if err != nil {
		return listJSON[tokenJSON]{}, err
	}
	return pageOf(tokens, *in, func(c auth.Credential) string { return newestFirst(c.Created, c.ID) }, tokenJSONOf)
}

func (s *Server) apiRevoke(c *call, in *struct {
	ID auth.ID `path:"id"`
}) error {
	return s.auth.Revoke(c.ctx(), auth.KindToken, in.ID, c.who.Actor())
}

type invitationJSON struct {
	Link string `json:"link" doc:"Works once, within 3 days."`
}

func (s *Server) apiInvite(c *call, in *struct{ Body GranteeJSON }) (invitationJSON, error) {
	grant, err := auth.NewGrant(in.Body.Role, in.Body.Tenants)
	if err != nil {
		return invitationJSON{}, err
	}
	link, err := s.auth.Invite(c.ctx(), s.publicURL(), in.Body.Name, grant, c.who.Actor())
	return invitationJSON{link}, err
}

func (s *Server) apiAudit(c *call, in *struct {
	AuditParams
	PageParams
}) (listJSON[auditEntryJSON], error) {
	filter, err := in.filter()
	if err != nil {
		return listJSON[auditEntryJSON]{}, err
	}
	page, err := s.db.Audit(c.ctx(), c.who.Scope, filter, in.paging())
	return listOf(page, auditEntryJSONOf), err
}

func (s *Server) apiExport(c *call, in *struct {
	AuditParams
	Format string `query:"format" enum:"csv,jsonl" default:"jsonl"`
}) error {
	return s.exportAudit(c, in.AuditParams, in.Format)
}
