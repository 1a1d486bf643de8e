package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/web/templates"
)

// Demo is what the pages offer a presenter. A server that has one also lets
// whoever is signed in switch roles.
type Demo interface {
	Tour() []TourStep
	Troubles() []Trouble
	// Cause makes one of the troubles happen, and returns the page that shows it.
	Cause(ctx context.Context, id string) (path string, err error)
	// SupportTenant is the one tenant of the sample support person.
	SupportTenant() fleet.Tenant
}

// TourStep is one stop of the tour. Its path is below the base path.
type TourStep struct {
	Title, Text, Path string
}

// Trouble is a button that breaks something. Repair tells the presenter how to put it right.
type Trouble struct {
	ID, Label, Text, Repair string
}

const (
	// guideCookie holds a stop's number or a trouble's id. It is in no address, so no link leads back to an earlier stop.
	guideCookie = "sandboard_guide"
	// passCookie lets a browser that was once signed in come back. Nobody else gets in without a link.
	passCookie = "sandboard_demo_pass"
	demoLasts  = 24 * time.Hour
)

var demoPass = rand.Text()

func demoRoutes(rt router) {
	rt.post("/demo/tour", auth.See, goToStop)
	rt.post("/demo/trouble", auth.Manage, causeTrouble)
	rt.post("/demo/role", auth.See, switchRole)
	rt.post("/demo/return", auth.Anyone, func(r request) error {
		if !r.hasDemoPass() {
			return auth.Check(auth.Principal{}, auth.SignedIn)
		}
		return r.become(auth.Admin)
	})
}

func (r request) hasDemoPass() bool {
	pass, _ := r.ReadCookie(passCookie)
	return subtle.ConstantTimeCompare([]byte(pass), []byte(demoPass)) == 1
}

// demoBar keeps the tour from those with only some tenants, because it names others.
func (r request) demoBar() *templates.DemoBar {
	if r.demo == nil {
		return nil
	}
	bar := &templates.DemoBar{MayReturn: r.hasDemoPass()}
	if r.Caller.IsPerson() && !bar.MayReturn {
		r.WriteCookie(passCookie, demoPass, demoLasts)
	}
	guide, _ := r.ReadCookie(guideCookie)
	if r.Caller.Can(auth.Manage) {
		for i, step := range r.demo.Tour() {
			if bar.Tour = append(bar.Tour, templates.DemoItem{Title: step.Title, Text: step.Text}); guide == strconv.Itoa(i+1) {
				bar.Stop = i + 1
			}
		}
		for _, trouble := range r.demo.Troubles() {
			if bar.Troubles = append(bar.Troubles, templates.DemoItem{Title: trouble.Label, Text: trouble.Text, Target: trouble.ID}); guide == trouble.ID {
				bar.Caused = &templates.DemoItem{Title: trouble.Text, Text: trouble.Repair}
			}
		}
	}
	return bar
}

// goToStop ends the tour, where it is, for anything but the number of a stop.
func goToStop(r request) error {
	tour := r.demo.Tour()
	stop, _ := strconv.Atoi(r.FormValue("stop"))
	if stop < 1 || stop > len(tour) || !r.Caller.Can(auth.Manage) {
		r.WriteCookie(guideCookie, "", 0)
		return r.redirect(r.FormValue("next"))
	}
	r.WriteCookie(guideCookie, strconv.Itoa(stop), demoLasts)
	return r.redirect(tour[stop-1].Path)
}

func causeTrouble(r request) error {
	path, err := r.demo.Cause(r.Ctx(), r.FormValue("trouble"))
	if err != nil {
		return err
	}
	r.WriteCookie(guideCookie, r.FormValue("trouble"), demoLasts)
	return r.redirect(path)
}

func switchRole(r request) error { return r.become(auth.Role(r.FormValue("role"))) }

// become signs the presenter in as one of three sample people.
func (r request) become(role auth.Role) error {
	tenants := []string{auth.EveryTenant}
	if role == auth.Support {
		tenants = []string{string(r.demo.SupportTenant())}
	}
	grant, err := auth.NewGrant(role, tenants)
	if err != nil || role == auth.App {
		return errs.Invalid("role must be admin, support or viewer, not %q", role)
	}
	in, err := r.Authenticator().Impersonate(r.Ctx(), string(role)+"@example.com", grant, r.RealIP())
	if err == nil && !r.Caller.IsZero() {
		err = r.Caller.SignOut(r.Ctx())
	}
	if err != nil {
		return err
	}
	return r.welcome(in, r.FormValue("next"))
}
