// Package span passes trace context on, and reports spans to an OpenTelemetry collector.
// A span holds ids and codes, and never a command line, a file's name or an error's text.
package span

import (
	"context"
	"net/http"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/sandboard/sandboard/internal/errs"
)

const parentHeader = "traceparent"

// tracer is not OpenTelemetry's global one, with which libraries would begin a trace for every scan.
var tracer atomic.Pointer[trace.Tracer]

// ReportTo has spans recorded from now on.
func ReportTo(provider trace.TracerProvider) { tracer.Store(new(provider.Tracer("sandboard"))) }

// Span is a piece of work. The zero Span records nothing.
type Span struct{ open trace.Span }

// Request continues the caller's trace, or begins one.
func Request(r *http.Request, name string) (context.Context, Span) {
	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	return start(ctx, name, trace.WithSpanKind(trace.SpanKindServer))
}

// Start records nothing outside a trace, as in the background.
func Start(ctx context.Context, name string, attributes ...attribute.KeyValue) (context.Context, Span) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx, Span{}
	}
	return start(ctx, name, trace.WithAttributes(attributes...))
}

func start(ctx context.Context, name string, option trace.SpanStartOption) (context.Context, Span) {
	t := tracer.Load()
	if t == nil {
		return ctx, Span{}
	}
	ctx, open := (*t).Start(ctx, name, option)
	return ctx, Span{open}
}

// End marks the span as failed, by the error's code, unless err is nil.
func (s Span) End(err error, attributes ...attribute.KeyValue) {
	if s.open == nil {
		return
	}
	if err != nil {
		s.open.SetStatus(codes.Error, string(errs.CodeOf(err)))
	}
	s.open.SetAttributes(attributes...)
	s.open.End()
}

// Carry puts work that outlives its caller into the caller's trace.
func Carry(from, to context.Context) context.Context {
	if parent := trace.SpanContextFromContext(from); parent.IsValid() {
		return trace.ContextWithSpanContext(to, parent)
	}
	return to
}

// Parent returns the W3C traceparent, or "" outside a trace.
func Parent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[parentHeader]
}

// TraceID returns "" outside a trace.
func TraceID(ctx context.Context) string {
	if parent := trace.SpanContextFromContext(ctx); parent.IsValid() {
		return parent.TraceID().String()
	}
	return ""
}

// Transport passes the trace on to another service.
type Transport struct{ *http.Transport }

// RoundTrip implements [http.RoundTripper].
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if parent := Parent(r.Context()); parent != "" {
		r = r.Clone(r.Context())
		r.Header.Set(parentHeader, parent)
	}
	return t.Transport.RoundTrip(r)
}
