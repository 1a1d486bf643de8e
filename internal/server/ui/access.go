package ui

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/web/templates"
)

// maxTokenDays is the longest life that the form gives a token, short of for ever.
const maxTokenDays = 3650

func accessRoutes(rt router) {
	rt.get("/access", auth.Manage, accessPage)
	rt.get("/access/invite", auth.Manage, grantForm(auth.KindLink))
	rt.post("/access/invite", auth.Manage, once("/access", grant(auth.KindLink, invite)))
	rt.get("/access/token", auth.Manage, grantForm(auth.KindToken))
	rt.post("/access/token", auth.Manage, once("/access", grant(auth.KindToken, newToken)))
	rt.post("/access/revoke", auth.Manage, revoke)
	rt.post("/access/remove", auth.Manage, removePerson)
}

func accessPage(r request) error {
	access, err := r.Caller.Access()
	if err != nil {
		return err
	}
	settings := access.Settings()
	v := templates.AccessView{Issuer: settings.Issuer, Groups: settings.Groups, AdminToken: settings.AdminToken}
	if v.People, err = access.People(r.Ctx()); err != nil {
		return err
	}
	if v.Credentials, err = access.Credentials(r.Ctx(), auth.KindToken, auth.KindLink, auth.KindSignIn); err != nil {
		return err
	}
	return r.html(http.StatusOK, templates.AccessPage(v))
}

// grantForm asks who is to have a link or a token.
func grantForm(kind auth.Kind) handler {
	return func(r request) error {
		form := templates.GrantForm{Kind: kind, Name: r.QueryParam("name"), Role: auth.Role(r.QueryParam("role")), Tenants: r.QueryParam("tenants")}
		return r.html(http.StatusOK, templates.GrantPage(form))
	}
}

// grant shows the new secret in its answer, and not after a redirect, so that
// the secret is never in a URL or a cookie.
func grant(kind auth.Kind, issue func(request, auth.Grant) (string, error)) handler {
	return func(r request) error {
		granted := templates.Granted{Kind: kind, Name: field[string](r.form(), "name"), E2B: forE2B(r), PublicURL: r.Site.URL()}
		var err error
		if granted.Grant, err = auth.NewGrant(field[auth.Role](r.form(), "role"), tenantList(r.FormValue("tenants"))); err == nil {
			granted.Secret, err = issue(r, granted.Grant)
		}
		if err != nil {
			return err
		}
		return r.html(http.StatusCreated, templates.GrantedPage(granted))
	}
}

// tenantList reads names as people type or paste them. It is never nil, which would mean all.
func tenantList(text string) []string {
	return append([]string{}, strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })...)
}

func invite(r request, grant auth.Grant) (string, error) {
	access, err := r.Caller.Access()
	if err != nil {
		return "", err
	}
	return access.Invite(r.Ctx(), r.Site.URL(), r.FormValue("name"), grant)
}

func forE2B(r request) bool { return r.FormValue("format") == "e2b" }

func newToken(r request, grant auth.Grant) (string, error) {
	days, err := strconv.Atoi(cmp.Or(field[string](r.form(), "days"), "0"))
	if err != nil || days < 0 || days > maxTokenDays {
		return "", errs.Invalid("days must be a whole number up to %d, or 0 for never", maxTokenDays).At("days")
	}
	var expires time.Time
	if days > 0 {
		expires = r.Caller.Now().AddDate(0, 0, days)
	}
	access, err := r.Caller.Access()
	if err != nil {
		return "", err
	}
	_, secret, err := access.NewToken(r.Ctx(), r.FormValue("name"), grant, expires, forE2B(r))
	return string(secret), err
}

func revoke(r request) error {
	access, err := r.Caller.Access()
	if err != nil {
		return err
	}
	kind := field[auth.Kind](r.form(), "kind")
	if err := access.Revoke(r.Ctx(), kind, field[auth.ID](r.form(), "id")); err != nil {
		return err
	}
	return r.done("revoke-"+string(kind), "/access")
}

func removePerson(r request) error {
	access, err := r.Caller.Access()
	if err != nil {
		return err
	}
	if err := access.RemovePerson(r.Ctx(), r.FormValue("name")); err != nil {
		return err
	}
	return r.done("remove-person", "/access")
}
