// Package config reads the YAML file that --config names.
package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// MaxSize bounds the file, at room for thousands of tenants' overrides.
const MaxSize = 1 << 20

// Config is the whole file.
type Config struct {
	DefaultProvider sandbox.ProviderName `yaml:"default_provider" doc:"The provider of new sessions. Default: the first."`
	Providers       []Provider           `yaml:"providers" doc:"Where sandboxes run. Default: one of type local, named local."`
	Profiles        []Profile            `yaml:"profiles" doc:"What sessions' sandboxes are made of."`
	Policy          Policy               `yaml:"policy" doc:"When sandboxes are paused and deleted, what is kept, and how many there may be."`
	Archives        Archives             `yaml:"archives" doc:"Where checkpoints are kept, and what they hold."`
	Access          Access               `yaml:"access" doc:"Who may sign in, and on what terms."`
	Webhooks        []Webhook            `yaml:"webhooks" doc:"Up to 200 addresses that are sent events."`

	// variables are those of the environment that the file refers to.
	variables map[string]string
}

// Archives is the archives block.
type Archives struct {
	MaxSize Size     `yaml:"max_size" doc:"The largest workspace that is saved, unpacked. Default: 16GiB."`
	Exclude []string `yaml:"exclude" doc:"Folders that are not saved, and so are lost with the sandbox. A name or a pattern, such as node_modules or *.cache, matches at any depth. One with a slash, such as build/out or /dist, matches that path."`
	// S3 is nil when archives are kept in the data folder.
	S3 *S3 `yaml:"s3" doc:"S3-compatible storage. Default: archives/ in the data folder."`
}

// S3 names a bucket in S3-compatible storage.
type S3 struct {
	Endpoint     string `yaml:"endpoint" doc:"Its URL. Required."`
	Bucket       string `yaml:"bucket" doc:"It must exist. Required."`
	Prefix       string `yaml:"prefix" doc:"The key must be able to list, get, put and delete below this."`
	Region       string `yaml:"region" doc:"The bucket's region."`
	AccessKey    string `yaml:"access_key" doc:"Required, unless credentials is set."`
	SecretKey    string `yaml:"secret_key" doc:"It goes with access_key."`
	SessionToken string `yaml:"session_token" doc:"For temporary keys."`
	Credentials  string `yaml:"credentials" doc:"With chain, keys are found as AWS's tools find them: in variables, the credentials file or a role. Roles have not been tried for real."`
}

// File is a configuration, and where it came from.
type File struct {
	Config
	Path string
	// Digest is the start of the SHA-256 of its text, and empty for the defaults.
	Digest string
}

// Load reads and checks a file. An empty path gives the defaults.
func Load(path string) (Config, error) {
	file, err := ReadFile(path)
	return file.Config, err
}

// ReadFile is [Load] with the file's digest, which it has even if the text is refused.
func ReadFile(path string) (file File, err error) {
	var text []byte
	if path != "" {
		if text, err = readText(path); err != nil {
			return file, fmt.Errorf("read the configuration: %w", err)
		}
		file.Path, file.Digest = path, digest(text)
		// A failed export or mount must not put sessions on the default provider.
		if len(bytes.TrimSpace(text)) == 0 {
			return file, fmt.Errorf("configuration %s is empty; for the defaults, leave --config out", path)
		}
	}
	if file.Config, err = Parse(text); err != nil {
		return file, fmt.Errorf("configuration %s:\n  %s", path, strings.ReplaceAll(err.Error(), "\n", "\n  "))
	}
	return file, nil
}

// DigestOf is empty for a file that cannot be read, or only once, as a pipe can.
func DigestOf(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, err := readText(path)
	if err != nil {
		return ""
	}
	return digest(text)
}

func digest(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:6])
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// Parse checks a configuration, and expands each ${VARIABLE} from the
// environment. Its error has a line for each problem.
func Parse(text []byte) (Config, error) {
	if len(text) > MaxSize {
		return Config{}, fmt.Errorf("the file is larger than the limit of %s", humanize.IBytes(MaxSize))
	}
	var config Config
	if err := decode(text, &config); err != nil {
		return Config{}, err
	}
	if config.Providers == nil {
		config.Providers = []Provider{{Name: "local", Type: TypeLocal}}
	}
	// A wrong provider would make its profiles seem wrong too.
	err := cmp.Or(config.validateProviders(), config.validateProfiles())
	if err == nil {
		err = config.validateDefaults()
	}
	return config, errors.Join(err, config.Policy.validate(), config.validateWebhooks())
}

func decode(text []byte, into *Config) error {
	var document, next yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); err != nil {
		if errors.Is(err, io.EOF) {
			return nil
		}
		return fmt.Errorf("%w; look for a tab or a no-break space, or a value with { or : that lacks quotes", err)
	}
	for err := decoder.Decode(&next); !errors.Is(err, io.EOF); err = decoder.Decode(&next) {
		if err != nil {
			return err
		}
		if next.Content[0].ShortTag() != "!!null" {
			return fmt.Errorf("line %d: a second document begins here; remove the --- line", next.Line)
		}
	}
	// This finds repeated keys, and anchors that loop or multiply, before the checker follows them.
	var untyped any
	if err := document.Decode(&untyped); err != nil {
		return err
	}
	c := checker{expanded: map[*yaml.Node]bool{}, variables: map[string]string{}}
	if c.check(document.Content[0], "", reflect.TypeFor[Config]()); len(c.problems) > 0 {
		return errors.Join(c.problems...)
	}
	if len(c.variables) > 0 {
		into.variables = c.variables
	}
	return document.Decode(into)
}
