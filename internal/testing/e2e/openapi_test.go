package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

// Each fixture is what a release served: add others beside it, and never rewrite one.
func TestTheAPIKeepsWhatEachReleaseOffered(t *testing.T) {
	t.Parallel()
	releases, err := filepath.Glob("testdata/openapi-*.json")
	if err != nil || len(releases) == 0 {
		t.Fatalf("no released OpenAPI file: %v", err)
	}
	served, err := openapi3.NewLoader().LoadFromData([]byte(install(t, "").start().call("GET", "/openapi.json", "")))
	must(t, err)
	for _, release := range releases {
		for _, change := range breakingChanges(loadOpenAPI(t, release), served) {
			t.Errorf("since %s: %s", filepath.Base(release), change)
		}
	}
}

func loadOpenAPI(t *testing.T, path string) *openapi3.T {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	doc, err := openapi3.NewLoader().LoadFromData(data)
	must(t, err)
	return doc
}

func TestBreakingChangesAreFound(t *testing.T) {
	t.Parallel()
	const release, plans = "testdata/openapi-18fb23d.json", "/api/v1/plans"
	var doc *openapi3.T
	schema := func(name string) *openapi3.Schema { return doc.Components.Schemas[name].Value }
	list := func() *openapi3.Operation { return doc.Paths.Value(plans).Get }
	state := func() *openapi3.Parameter { return list().Parameters.GetByInAndName("query", "state") }
	text := openapi3.NewStringSchema

	for _, c := range []struct {
		// want is one of the changes reported, or empty if clients are unharmed.
		want   string
		change func()
	}{
		{"POST /api/v1/plans is gone", func() { doc.Paths.Delete(plans) }},
		{"GET /api/v1/plans is gone", func() { doc.Paths.Value(plans).Get = nil }},
		{"query state is gone", func() { state().Name = "status" }},
		{"query state > value draft is gone", func() { state().Schema.Value.Enum = state().Schema.Value.Enum[1:] }},
		{"query state has become required", func() { state().Required = true }},
		{"query team has become required", func() { list().AddParameter(openapi3.NewQueryParameter("team").WithRequired(true)) }},
		{"body has become required", func() {
			list().RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithRequired(true)}
		}},
		{"body > application/json > archive is gone", func() { delete(schema("Apply").Properties, "archive") }},
		{"archive has become required", func() { schema("Apply").WithRequired([]string{"reason", "archive"}) }},
		{"ticket has become required", func() { schema("Apply").WithProperty("ticket", text()).WithRequired([]string{"ticket"}) }},
		{"archive was boolean, and is string", func() { schema("Apply").WithProperty("archive", text()) }},
		{"response 200 is gone", func() { list().Responses.Delete("200") }},
		{"items > [] > sandbox_id is gone", func() { delete(schema("PlanItem").Properties, "sandbox_id") }},
		{"sandbox > provider is gone", func() { delete(schema("Binding").Properties, "provider") }},
		{"outcome > value reused is gone", func() { schema("Resolution").Properties["outcome"].Value.WithEnum("created") }},
		{"outcome may be left out", func() { schema("Resolution").Required = nil }},

		{"", func() { doc.AddOperation("/api/v1/teams", "POST", doc.Paths.Value(plans).Post) }},
		{"", func() { list().AddParameter(openapi3.NewQueryParameter("team")) }},
		{"", func() { state().Schema.Value.Enum = append(state().Schema.Value.Enum, "held") }},
		{"", func() { schema("Apply").Required = nil }},
		{"", func() { schema("Apply").WithProperty("ticket", schema("NewHold")) }},
		{"", func() {
			schema("Tally").WithProperty("held", text()).Required = append(schema("Tally").Required, "held")
		}},
		{"", func() { schema("Plan").WithProperty("parent", schema("Plan")) }},
	} {
		doc = loadOpenAPI(t, release)
		c.change()
		found := breakingChanges(loadOpenAPI(t, release), doc)
		if c.want == "" && len(found) > 0 {
			t.Errorf("a harmless change was reported: %q", found)
		}
		if c.want != "" && !slices.ContainsFunc(found, func(change string) bool { return strings.HasSuffix(change, c.want) }) {
			t.Errorf("want %q, got %q", c.want, found)
		}
	}
}

// An element is a part of the API that a client can depend on: a route, a
// parameter, a body, a field or an enum value. Names of schemas are not among
// them, since they never travel.
type element struct {
	// types are the JSON types of its value, if it has one.
	types    string
	required bool
	children map[string]element
}

func breakingChanges(released, current *openapi3.T) []string {
	return compare(routesOf(released), routesOf(current), "", true)
}

// compare reports what would break a client. inRequest says which side sends the elements.
func compare(old, current map[string]element, parent string, inRequest bool) (changes []string) {
	for _, name := range slices.Sorted(maps.Keys(old)) {
		was, path := old[name], parent+name
		is, kept := current[name]
		switch {
		case !kept:
			changes = append(changes, path+" is gone")
			continue
		case was.types != is.types:
			changes = append(changes, path+" was "+was.types+", and is "+is.types)
		case !inRequest && was.required && !is.required:
			changes = append(changes, path+" may be left out")
		}
		changes = append(changes, compare(was.children, is.children, path+" > ", inRequest && !strings.HasPrefix(name, "response "))...)
	}
	for _, name := range slices.Sorted(maps.Keys(current)) {
		if inRequest && current[name].required && !old[name].required {
			changes = append(changes, parent+name+" has become required")
		}
	}
	return changes
}

func routesOf(doc *openapi3.T) map[string]element {
	routes := map[string]element{}
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			parts := map[string]element{}
			for _, p := range slices.Concat(item.Parameters, op.Parameters) {
				parts[p.Value.In+" "+p.Value.Name] = valueOf(p.Value.Schema, p.Value.Required, nil)
			}
			if body := op.RequestBody; body != nil {
				parts["body"] = bodyOf(body.Value.Content, body.Value.Required)
			}
			for status, response := range op.Responses.Map() {
				parts["response "+status] = bodyOf(response.Value.Content, false)
			}
			routes[method+" "+path] = element{children: parts}
		}
	}
	return routes
}

func bodyOf(content openapi3.Content, required bool) element {
	body := element{required: required, children: map[string]element{}}
	for mediaType, media := range content {
		body.children[mediaType] = valueOf(media.Schema, false, nil)
	}
	return body
}

// valueOf stops at a schema that is among its own ancestors.
func valueOf(ref *openapi3.SchemaRef, required bool, ancestors []*openapi3.Schema) element {
	value := element{required: required, children: map[string]element{}}
	if ref == nil || slices.Contains(ancestors, ref.Value) {
		return value
	}
	schema := ref.Value
	ancestors = append(slices.Clip(ancestors), schema)
	types := slices.Clone(schema.Type.Slice())
	for _, choice := range slices.Concat(schema.AnyOf, schema.OneOf, schema.AllOf) {
		merged := valueOf(choice, false, ancestors)
		types = append(types, merged.types)
		maps.Copy(value.children, merged.children)
	}
	slices.Sort(types)
	value.types = strings.Join(types, " or ")
	for name, field := range schema.Properties {
		value.children[name] = valueOf(field, slices.Contains(schema.Required, name), ancestors)
	}
	for _, option := range schema.Enum {
		value.children[fmt.Sprint("value ", option)] = element{}
	}
	if schema.Items != nil {
		value.children["[]"] = valueOf(schema.Items, false, ancestors)
	}
	if entries := schema.AdditionalProperties.Schema; entries != nil {
		value.children["{}"] = valueOf(entries, false, ancestors)
	}
	return value
}
