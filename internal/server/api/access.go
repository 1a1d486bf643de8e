package api

import (
	"net/http"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server"
)

func accessRoutes(a *router) {
	a.tag = "Access"
	answer(a, endpoint{route: "GET /me", right: auth.SignedIn, id: "me", summary: "Describe the caller"}, getMe)
	answer(a, endpoint{route: "POST /tokens", right: auth.Manage, id: "create-token", summary: "Create a token, which is shown once", status: http.StatusCreated}, createToken)
	answer(a, endpoint{route: "GET /tokens", right: auth.Manage, id: "list-tokens", summary: "List tokens, newest first"}, listTokens)
	perform(a, endpoint{route: "DELETE /tokens/{id}", right: auth.Manage, id: "revoke-token", summary: "Revoke a token at once"}, revokeToken)
	answer(a, endpoint{route: "POST /invitations", right: auth.Manage, id: "invite", summary: "Make a one-time link that signs a person in", status: http.StatusCreated}, invite)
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

func getMe(r *server.Request, _ *struct{}) (meJSON, error) {
	return meJSON{GranteeJSON{r.Caller.Name, r.Caller.Role, r.Caller.Tenants()}, r.Caller.Expires}, nil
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
	Format  string    `json:"format,omitempty" enum:"e2b" doc:"A key that E2B's clients accept too. It needs the role app."`
}

func createToken(r *server.Request, in *struct{ Body newTokenJSON }) (tokenJSON, error) {
	grant, err := auth.NewGrant(in.Body.Role, in.Body.Tenants)
	if err != nil {
		return tokenJSON{}, err
	}
	access, err := r.Caller.Access()
	if err != nil {
		return tokenJSON{}, err
	}
	token, secret, err := access.NewToken(r.Ctx(), in.Body.Name, grant, in.Body.Expires, in.Body.Format == "e2b")
	out := tokenJSONOf(token)
	out.Token = secret
	return out, err
}

func listTokens(r *server.Request, in *PageParams) (listJSON[tokenJSON], error) {
	access, err := r.Caller.Access()
	if err != nil {
		return listJSON[tokenJSON]{}, err
	}
	tokens, err := access.Credentials(r.Ctx(), auth.KindToken)
	if err != nil {
		return listJSON[tokenJSON]{}, err
	}
	return pageOf(tokens, *in, func(c auth.Credential) string { return newestFirst(c.Created, c.ID) }, tokenJSONOf)
}

func revokeToken(r *server.Request, in *struct {
	ID auth.ID `path:"id"`
}) error {
	access, err := r.Caller.Access()
	if err != nil {
		return err
	}
	return access.Revoke(r.Ctx(), auth.KindToken, in.ID)
}

type invitationJSON struct {
	Link string `json:"link" doc:"Works once, within 3 days."`
}

func invite(r *server.Request, in *struct{ Body GranteeJSON }) (invitationJSON, error) {
	grant, err := auth.NewGrant(in.Body.Role, in.Body.Tenants)
	if err != nil {
		return invitationJSON{}, err
	}
	access, err := r.Caller.Access()
	if err != nil {
		return invitationJSON{}, err
	}
	link, err := access.Invite(r.Ctx(), r.Site.URL(), in.Body.Name, grant)
	return invitationJSON{link}, err
}
