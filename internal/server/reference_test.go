package server_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func describeField(name string, required bool, schema *openapi3.Schema) string {
	kind, meaning := strings.Join(schema.Type.Slice(), " or "), schema.Description
	if schema.Format == "date-time" {
		kind = "time"
	}
	if len(schema.Enum) > 0 {
		meaning += " One of " + strings.ReplaceAll(strings.Trim(fmt.Sprint(schema.Enum), "[]"), " ", ", ") + "."
	}
	if schema.Max != nil {
		meaning += fmt.Sprintf(" At most %.0f.", *schema.Max)
	}
	if required {
		meaning += " Required."
	}
	return testenv.Row(name, kind, meaning)
}

// describeCall leaves out the parameters of its path, and those that every list takes.
func describeCall(route string, op *openapi3.Operation) string {
	var rows string
	for _, p := range op.Parameters {
		if p := p.Value; p.In != "path" && p.Name != "cursor" && p.Name != "limit" {
			schema := *p.Schema.Value
			schema.Description = cmp.Or(p.Description, schema.Description)
			rows += describeField(map[string]string{"query": "?"}[p.In]+p.Name, p.Required, &schema)
		}
	}
	if op.RequestBody != nil && op.RequestBody.Value.Content.Get("application/json") != nil {
		body := op.RequestBody.Value.Content.Get("application/json").Schema.Value
		for _, name := range slices.Sorted(maps.Keys(body.Properties)) {
			rows += describeField(name, slices.Contains(body.Required, name), body.Properties[name].Value)
		}
	}
	text := "\n### " + route + "\n\n" + op.Summary + ". " + op.Description + "\n"
	if rows != "" {
		text += "\n| Takes | Type | Meaning |\n|---|---|---|\n" + rows
	}
	return text + describeAnswer(op)
}

func describeAnswer(op *openapi3.Operation) string {
	status := slices.Min(slices.Collect(maps.Keys(op.Responses.Map())))
	content := op.Responses.Value(status).Value.Content
	answer := content.Get("application/json")
	if answer == nil {
		return "\n" + strings.Join(append([]string{"Answers " + status}, slices.Sorted(maps.Keys(content))...), ", ") + ".\n"
	}
	schema, what := answer.Schema.Value, ""
	if items := schema.Properties["items"]; items != nil && len(schema.Properties) <= 3 {
		schema, what = items.Value.Items.Value, " a list of"
	}
	return fmt.Sprintf("\nAnswers %s with%s `{%s}`.\n", status, what, strings.Join(slices.Sorted(maps.Keys(schema.Properties)), ", "))
}

func describeAPI(doc *openapi3.T) string {
	calls := map[string][]string{}
	shorten := strings.NewReplacer(apiRoot+"/tenants/{tenant}/sessions/{id}", "S", apiRoot, "")
	for _, path := range slices.Sorted(maps.Keys(doc.Paths.Map())) {
		operations := doc.Paths.Value(path).Operations()
		for _, method := range slices.Sorted(maps.Keys(operations)) {
			op := operations[method]
			calls[op.Tags[0]] = append(calls[op.Tags[0]], describeCall(method+" "+shorten.Replace(path), op))
		}
	}
	var contents []string
	var text string
	for _, tag := range slices.Sorted(maps.Keys(calls)) {
		contents = append(contents, "["+tag+"](#"+strings.ReplaceAll(strings.ToLower(tag), " ", "-")+")")
		text += "\n## " + tag + "\n" + strings.Join(calls[tag], "")
	}
	return "Paths are below `/api/v1`, and `S` is `/tenants/{tenant}/sessions/{id}`. A name with `?` goes in the query, and the others in a JSON body.\n" +
		"[The API](../api.md) has the conventions, and `/api/v1/openapi.json` also describes each field of each answer.\n\n" +
		strings.Join(contents, " · ") + "\n" + text
}

type listedTool struct {
	Name, Description string
	InputSchema       struct{ Properties map[string]struct{} }
}

func (a apiCaller) describeTools(path string) string {
	listed := asMCP(a.Admin).Do(http.MethodPost, path, `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`).Want(http.StatusOK)
	text := "| Tool | Takes | Does |\n|---|---|---|\n"
	for _, tool := range servertest.Decode[struct{ Result struct{ Tools []listedTool } }](listed).Result.Tools {
		text += testenv.Row(tool.Name, strings.Join(slices.Sorted(maps.Keys(tool.InputSchema.Properties)), ", "), tool.Description)
	}
	return text
}

func TestTheReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.working(apiChat)
	a.ok("POST /scans", "")
	doc, _ := a.contract()
	testenv.Reference(t, "api.md", "API calls", describeAPI(doc))
	testenv.Reference(t, "mcp.md", "MCP tools", "## An agent's\n\n"+a.describeTools(agentTools)+"\n## Support's\n\n"+a.describeTools(supportTools))

	metrics := "| Metric | Meaning |\n|---|---|\n"
	for _, help := range regexp.MustCompile(`(?m)^# HELP (sandboard_\w+) (.*)$`).FindAllStringSubmatch(a.Admin.Get("/metrics").Body, -1) {
		metrics += testenv.Row(help[1], help[2])
	}
	testenv.Reference(t, "metrics.md", "Metrics", metrics)
}
