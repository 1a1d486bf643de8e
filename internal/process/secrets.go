package process

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// minSecret spares values such as "1" and "y". Masking every "y" would ruin the
	// output, and give the value away.
	minSecret = 4
	// minPart is the shortest piece of a value that is masked by itself.
	minPart = 8
)

// Secret is a value that people must not see, and the variable that held it.
type Secret struct{ Name, Value string }

// Secrets are masked in output, command lines and process lists.
type Secrets []Secret

// SecretsIn returns all of an environment, except what is plainly harmless.
func SecretsIn(env map[string]string) (secrets Secrets) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		value := strings.TrimSpace(env[name])
		if len(value) >= minSecret && !harmless(name, value) {
			secrets = append(secrets, Secret{name, value})
		}
	}
	return secrets
}

// SecretsAssigned returns the secrets among words such as API_KEY=value. Nobody has said
// that these are secret, so both the name and the value must look it.
func SecretsAssigned(words []string) (secrets Secrets) {
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		name = name[strings.LastIndexFunc(name, func(r rune) bool { return !isAlphanumeric(r) && r != '_' })+1:]
		value = strings.TrimLeft(value, `"'`)
		if end := strings.IndexAny(value, "\"'`$;&|()<>"); end >= 0 {
			value = value[:end]
		}
		// Without a digit, it is more likely code, as in f(key=settings.api_key).
		if len(value) >= minPart && namesSecret(name) && !plain(value) && strings.ContainsAny(value, "0123456789") {
			secrets = append(secrets, Secret{name, value})
		}
	}
	return secrets
}

// Secrets returns all that is masked in the process's command line and output.
func (s Spec) Secrets() Secrets {
	words := strings.Fields(string(s.Line))
	if s.Program != nil {
		words = strings.Fields(strings.Join(s.Program.Args, " "))
	}
	return slices.Concat(SecretsIn(s.Env), s.AlsoMasked, SecretsAssigned(words))
}

// Evident reports whether the value looks like a secret, and is not one only for lack of
// proof that it is harmless. Such a value is masked in other commands' output too.
func (s Secret) Evident() bool {
	return len(s.Value) >= minPart && (namesSecret(s.Name) || !plain(s.Value))
}

// forms returns the ways in which shells, terminals and programs commonly print the secret.
func (s Secret) forms() []string {
	quoted := strconv.Quote(s.Value)
	forms := []string{
		s.Value,
		strings.ReplaceAll(s.Value, "\n", "\r\n"),  // A terminal adds carriage returns.
		strings.Join(strings.Fields(s.Value), " "), // An unquoted variable loses its spacing.
		strings.ReplaceAll(s.Value, "'", `'\''`),   // A shell quotes it in a trace.
		quoted[1 : len(quoted)-1],                  // JSON escapes it as Go does.
		percentEncoded(s.Value),
	}
	for line := range strings.Lines(s.Value) {
		if line = strings.TrimSpace(line); len(line) >= minPart {
			forms = append(forms, line)
		}
	}
	// The token in "Bearer TOKEN" is often printed alone.
	for word := range strings.FieldsSeq(s.Value) {
		if len(word) >= minPart && !plain(word) {
			forms = append(forms, word)
		}
	}
	if password := passwordInURL(s.Value); len(password) >= minSecret && !slices.Contains(stockPasswords, password) {
		forms = append(forms, password)
	}
	return slices.DeleteFunc(forms, func(form string) bool { return len(form) < minSecret })
}

// stockPasswords are those of throwaway databases, and common words in output.
var stockPasswords = []string{"postgres", "mysql", "redis", "root", "admin", "test", "user", "pass", "password"}

func passwordInURL(value string) string {
	_, rest, _ := strings.Cut(value, "://")
	at := strings.LastIndexByte(rest, '@')
	if at < 0 {
		return ""
	}
	user, password, found := strings.Cut(rest[:at], ":")
	if !found && len(user) >= minPart && !plain(user) {
		return user // Git hosts take a token in place of the user.
	}
	return password
}

func percentEncoded(value string) string {
	const digits = "0123456789ABCDEF"
	var encoded []byte
	for _, c := range []byte(value) {
		if isAlphanumeric(rune(c)) || strings.IndexByte("-_.~", c) >= 0 {
			encoded = append(encoded, c)
		} else {
			encoded = append(encoded, '%', digits[c>>4], digits[c&15])
		}
	}
	return string(encoded)
}
