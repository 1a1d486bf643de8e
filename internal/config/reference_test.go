package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const settingsIntroduction = "These are the keys of the YAML file that `--config` names. A key is optional unless it says otherwise.\n\n" +
	"- `${NAME}` in a value is replaced by that environment variable, and `$${` stands for `${`.\n" +
	"- A duration is like `90s`, `15m` or `168h`. A size is like `512MiB` or `10GB`.\n" +
	"- An unknown key, a bad value or an unset variable stops the start, with a message that names it.\n" +
	"- The file may be 1 MiB. A [reload](../operations.md#change-the-configuration) applies it again.\n"

// typesOf names the types of provider that take a setting, unless all do.
func typesOf(holder reflect.Type, key string) string {
	owner, isOwned := map[reflect.Type]Type{
		reflect.TypeFor[Docker](): TypeDocker, reflect.TypeFor[E2B](): TypeE2B, reflect.TypeFor[Kubernetes](): TypeKubernetes,
	}[holder]
	if !isOwned {
		return ""
	}
	types := []string{string(owner)}
	for _, other := range []Type{TypeLocal, TypeKubernetes} {
		if slices.Contains(borrowed[other], key) {
			types = append(types, string(other))
		}
	}
	return "(" + strings.Join(types, ", ") + ") "
}

// policyDefault reads the value that is in force, so that the page cannot differ from it.
func policyDefault(field reflect.StructField) string {
	policy := fleet.DefaultPolicy()
	value := reflect.ValueOf(policy).FieldByName(field.Name)
	if !value.IsValid() {
		value = reflect.ValueOf(policy.Brake).FieldByName(field.Name)
	}
	switch field.Type {
	case reflect.TypeFor[*Duration]():
		return " Default: " + regexp.MustCompile(`([hm])(0m)?0s$`).ReplaceAllString(time.Duration(value.Int()).String(), "$1") + "."
	case reflect.TypeFor[*Size]():
		return " Default: " + humanize.IBytes(uint64(value.Int())) + "."
	case reflect.TypeFor[*int](), reflect.TypeFor[*bool](), reflect.TypeFor[*float64]():
		return fmt.Sprintf(" Default: %v.", value)
	}
	return ""
}

func describeKeys(t *testing.T, block, prefix string, holder reflect.Type) (rows string) {
	for holder.Kind() == reflect.Pointer || holder.Kind() == reflect.Slice {
		holder = holder.Elem()
	}
	if holder.Kind() != reflect.Struct || holder == reflect.TypeFor[Network]() {
		return ""
	}
	for field := range holder.Fields() {
		key, meaning := field.Tag.Get("yaml"), field.Tag.Get("doc")
		if field.Anonymous {
			rows += describeKeys(t, block, prefix, field.Type)
			continue
		}
		if meaning == "" {
			t.Errorf("%s.%s%s has no doc tag", block, prefix, key)
		}
		if block == "policy" {
			meaning += policyDefault(field)
		}
		rows += testenv.Row(prefix+key, typesOf(holder, key)+meaning) + describeKeys(t, block, prefix+key+".", field.Type)
	}
	return rows
}

func TestTheReferenceIsCurrent(t *testing.T) {
	text := settingsIntroduction
	for block := range reflect.TypeFor[Config]().Fields() {
		key := block.Tag.Get("yaml")
		if !block.IsExported() {
			continue
		}
		text += "\n## " + key + "\n\n" + block.Tag.Get("doc") + "\n"
		if rows := describeKeys(t, key, "", block.Type); rows != "" {
			text += "\n| Key | Meaning |\n|---|---|\n" + rows
		}
	}
	testenv.Reference(t, "settings.md", "Settings", text)
}

func TestEveryExampleLoads(t *testing.T) {
	for _, name := range []string{"E2B_API_KEY", "GLOBEX_E2B_KEY", "OIDC_SECRET", "GITHUB_TOKEN"} {
		t.Setenv(name, "sample")
	}
	t.Setenv("WEBHOOK_SECRET", "whsec_c2FtcGxlLXNlY3JldC1vZi1hLXRlc3QtMDEyMzQ1")
	pages, _ := filepath.Glob("../../docs/*.md")
	examples := 0
	for _, page := range pages {
		text, _ := os.ReadFile(page) // An empty one shows in the count.
		for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(text, -1) {
			examples++
			if _, err := Parse(example[1]); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	if _, err := Load("../../deploy/sandboard.yaml"); err != nil || examples < 5 {
		t.Errorf("%d examples, and the file of compose.yaml gives %v", examples, err)
	}
}
