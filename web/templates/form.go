package templates

import (
	"context"
	"net/url"

	"github.com/a-h/templ"
)

// The fields that a [Form] adds to its own.
const (
	// FormID tells it from the other forms of its page.
	FormID = "form_id"
	// FormPage is the page to show again if it is refused.
	FormPage = "form_page"
	// FormOnce tells one sending of it from the next.
	FormOnce = "form_once"
)

// Refusal is a form that was sent back, on the page that is being drawn.
type Refusal struct {
	Status int
	// Action is the address that it was sent to, without the base.
	Action string
	Sent   url.Values
	// Field is the one at fault, if any one is.
	Field           string
	Message, Remedy string

	// shown is set by the first that can show it: its field, its form or the page.
	shown bool
}

func (r *Refusal) text() string { return sentence(r.Message) + " " + r.Remedy }

// take reports whether the refusal is still to be shown, and leaves that to the caller.
func (r *Refusal) take() bool {
	if r == nil || r.shown {
		return false
	}
	r.shown = true
	return true
}

// refusalOf returns nil unless this is the form that was refused. A script that
// posts to a page may leave the id out.
func refusalOf(ctx context.Context, id, action string) *Refusal {
	r := frameOf(ctx).Refusal
	if r != nil && (r.Sent.Get(FormID) == id || !r.Sent.Has(FormID) && r.Action == action) {
		return r
	}
	return nil
}

type refusedKey struct{}

// refused is the refusal of the form that is being drawn, or nil.
func refused(ctx context.Context) *Refusal {
	r, _ := ctx.Value(refusedKey{}).(*Refusal)
	return r
}

// typed is what a field held when its form was refused, or else its initial value.
func typed[V ~string](ctx context.Context, name string, initial V) V {
	if r := refused(ctx); r != nil {
		return V(r.Sent.Get(name))
	}
	return initial
}

func ticked(ctx context.Context, name, value string, initially bool) bool {
	return typed(ctx, name, pick(initially, value, "")) == value
}

func atFault(ctx context.Context, name string) bool {
	r := refused(ctx)
	return r != nil && r.Field == name
}

// control names a field, and ties it to its error if it has one.
func control(ctx context.Context, name string) templ.Attributes {
	if atFault(ctx, name) {
		return templ.Attributes{"name": name, "aria-invalid": "true", "aria-describedby": "refusal", "autofocus": true}
	}
	return templ.Attributes{"name": name}
}

// Option is one choice of a [Select].
type Option struct{ Value, Label string }
