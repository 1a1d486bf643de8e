package ui

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/web/templates"
)

const (
	sentCookie = "sandboard_sent"
	// A browser is stopped from repeating this many of its latest forms, for this long.
	mostSent = 20
	sentFor  = 30 * 24 * time.Hour
)

// once is for a form that is answered with its result, where others redirect. Reloading
// that leads to the page instead. The browser keeps what it has sent, so any replica knows.
func once(page string, h handler) handler {
	return func(r request) error {
		r.address = page
		form := r.Request().PostForm
		if !form.Has(templates.FormOnce) {
			return h(r)
		}
		cookie, _ := r.ReadCookie(sentCookie)
		sent, this := strings.Split(cookie, "."), fmt.Sprintf("%.8x", sha256.Sum256([]byte(form.Encode())))
		if slices.Contains(sent, this) {
			return r.done("repeated", page)
		}
		r.Response().Before(func() {
			if r.Response().Status < http.StatusMultipleChoices {
				r.WriteCookie(sentCookie, strings.Join(append(sent[max(0, len(sent)+1-mostSent):], this), "."), sentFor)
			}
		})
		return h(r)
	}
}
