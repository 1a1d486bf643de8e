package ui

import (
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/web/templates"
)

const (
	flowCookie   = "sandboard_oidc"
	oidcPath     = auth.SignInPath + "/oidc"
	callbackPath = oidcPath + "/callback"
	// flowFor is how long a person may take at the identity provider.
	flowFor = 15 * time.Minute
	// maxNext keeps the page to return to within what a cookie can hold.
	maxNext = 2500
)

func signInRoutes(rt router) {
	rt.get(auth.SignInPath, auth.Anyone, onSignInPage(signInPage))
	rt.post(auth.SignInPath, auth.Anyone, onSignInPage(acceptInvitation))
	rt.get(oidcPath, auth.Anyone, onSignInPage(beginOIDC))
	rt.get(callbackPath, auth.Anyone, onSignInPage(finishOIDC))
	rt.post("/signout", auth.SignedIn, signOut)
}

// onSignInPage shows a failure beside the ways to try again.
func onSignInPage(h handler) handler {
	return func(r request) error {
		err := h(r)
		if err == nil || r.Response().Committed {
			return err
		}
		p := r.Explain(err)
		return r.html(p.Status, templates.SignIn(templates.SignInView{OIDC: r.Authenticator().Issuer() != "", Problem: p.Message, Remedy: p.Remedy}))
	}
}

// signInPage uses up the console's link at once. An invitation waits for a click,
// because mail and chat programs fetch the links that pass through them, and so
// does any link that would replace someone else's sign-in.
func signInPage(r request) error {
	secret, next := auth.Secret(r.QueryParam("token")), localPath(r.QueryParam("next"))
	present := r.SignedInAs()
	if secret == "" {
		if !present.IsZero() {
			return r.redirect(next)
		}
		view := templates.SignInView{OIDC: r.Authenticator().Issuer() != "", Next: next, SignedOut: r.QueryParam("left") != "", Ended: r.QueryParam("ended") != ""}
		return r.html(http.StatusOK, templates.SignIn(view))
	}
	link, err := r.Authenticator().Link(r.Ctx(), secret, r.RealIP())
	switch {
	case errs.CodeOf(err) == errs.CodeUnauthorized && !present.IsZero():
		return r.redirect(next) // People keep the link that let them in, and open it again.
	case err != nil:
		return err
	case link.Source == auth.SourceInvitation || !present.IsZero() && present.Name != link.Name:
		return r.html(http.StatusOK, templates.Invitation(link, secret, present))
	}
	return redeem(r, link, next)
}

func acceptInvitation(r request) error {
	link, err := r.Authenticator().Link(r.Ctx(), auth.Secret(r.FormValue("token")), r.RealIP())
	if err != nil {
		return err
	}
	return redeem(r, link, "/")
}

func redeem(r request, link auth.Credential, next string) error {
	in, err := r.Authenticator().Redeem(r.Ctx(), link, r.RealIP())
	if err != nil {
		return err
	}
	return r.welcome(in, next)
}

func (r request) welcome(in auth.SignIn, next string) error {
	r.SetSignIn(in)
	return r.redirect(next)
}

func beginOIDC(r request) error {
	next := localPath(r.QueryParam("next"))
	to, flow, err := r.Authenticator().BeginOIDC(r.Ctx(), r.Site.URL()+callbackPath)
	if err != nil {
		return err
	}
	if len(next) > maxNext {
		next = "/"
	}
	kept := []string{flow.State, flow.Nonce, flow.Verifier, base64.RawURLEncoding.EncodeToString([]byte(next))}
	r.WriteCookie(flowCookie, strings.Join(kept, "."), flowFor)
	return r.Redirect(http.StatusSeeOther, to)
}

func finishOIDC(r request) error {
	var kept [4]string
	if cookie, found := r.ReadCookie(flowCookie); found {
		copy(kept[:], strings.Split(cookie, "."))
	}
	flow := auth.Flow{State: kept[0], Nonce: kept[1], Verifier: kept[2]}
	in, err := r.Authenticator().FinishOIDC(r.Ctx(), r.Site.URL()+callbackPath, flow, r.QueryParams(), r.RealIP())
	if err != nil {
		return err
	}
	r.WriteCookie(flowCookie, "", 0)
	next, _ := base64.RawURLEncoding.DecodeString(kept[3])
	return r.welcome(in, string(next))
}

func signOut(r request) error {
	if err := r.Caller.SignOut(r.Ctx()); err != nil {
		return err
	}
	r.SetSignIn(auth.SignIn{})
	return r.redirect(auth.SignInPath + "?left=1")
}
