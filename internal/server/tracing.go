package server

import (
	"cmp"
	"net/http"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/span"
)

// beginSpan leaves out probes and static files, which would drown the rest.
func (r *Request) beginSpan(route Route) span.Span {
	if route.Path == "" || route.Path == "/metrics" || route.Right == auth.Anyone && route.Method != http.MethodPost {
		return span.Span{}
	}
	ctx, work := span.Request(r.Request(), route.Method+" "+route.Path)
	if ctx != r.Ctx() {
		r.SetRequest(r.Request().WithContext(ctx))
	}
	return work
}

func (r *Request) endSpan(work span.Span, route Route, err error) {
	status := r.Response().Status
	if err = cmp.Or(err, r.failure); status < http.StatusInternalServerError {
		err = nil // By convention, a caller's mistake is no failure of the server's span.
	}
	work.End(err,
		attribute.String("http.request.method", route.Method),
		attribute.String("http.route", route.Path),
		attribute.Int("http.response.status_code", status),
		attribute.String("sandboard.tenant", string(r.key.Tenant)),
		attribute.String("sandboard.session", string(r.key.ID)),
	)
}
