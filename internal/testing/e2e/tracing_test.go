package e2e

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestATraceGoesThroughToTheCommandAndItsSpansToTheCollector(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	const trace, parent = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	var everything, inTrace transcript
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(io.TeeReader(r.Body, &everything))
		var export collector.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &export); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("%s got %v", r.URL, err)
		}
		for _, resource := range export.GetResourceSpans() {
			for _, span := range resource.GetScopeSpans()[0].GetSpans() {
				if hex.EncodeToString(span.GetTraceId()) == trace {
					_, _ = io.WriteString(&inTrace, span.GetName()+"\n")
				}
			}
		}
	}))
	defer receiver.Close()

	for _, endpoint := range []string{"", receiver.URL} {
		in := install(t, "")
		in.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = endpoint
		server := in.start()
		server.call("PUT", sessionPath("acme/traced"), "")
		body := strings.NewReader(`{"command": "echo $TRACEPARENT # a private line"}`)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.url+"/api/v1"+sessionPath("acme/traced")+"/exec", body)
		must(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + adminToken}, "Traceparent": {"00-" + trace + "-" + parent + "-01"}}
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		answer, _ := io.ReadAll(response.Body)
		must(t, response.Body.Close())
		if !strings.Contains(string(answer), `"stdout":"00-`+trace) || strings.Contains(string(answer), parent) != (endpoint == "") {
			t.Errorf("with the collector %q, the command got %s", endpoint, answer)
		}
		server.stop()
	}
	for _, name := range []string{"POST /api/v1/tenants/:tenant/sessions/:id/exec", "resolve", "create sandbox", "start command"} {
		if !strings.Contains(inTrace.String(), name+"\n") {
			t.Errorf("the trace lacks %q:\n%s", name, inTrace.String())
		}
	}
	if strings.Contains(everything.String(), "private") {
		t.Error("a span holds the command line")
	}
}
