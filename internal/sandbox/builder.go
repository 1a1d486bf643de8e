package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrNoImage means that the provider lacks an image that only a build can make.
var ErrNoImage = errors.New("the provider has no such image")

// builtRegistry can never be resolved, so nobody else can supply an image in place of one that was built.
const builtRegistry = "built.sandboard.invalid/"

// BuiltImage names an image of a deployment's builds. The key is hex digits.
func BuiltImage(owner Digest, key string) string { return BuiltImages(owner) + ":" + key }

// BuiltImages is the repository of a deployment's builds.
func BuiltImages(owner Digest) string { return builtRegistry + string(owner) }

// IsBuilt reports whether a name is one of [BuiltImage]. A new sandbox of such an image starts
// with the image's own /workspace, unless it has [LabelFill].
func IsBuilt(image string) bool { return strings.HasPrefix(image, builtRegistry) }

// ImageTitle is an image's name for people. A built one's own is long, and says nothing.
func ImageTitle(image string) string {
	if _, key, _ := strings.Cut(image, ":"); IsBuilt(image) {
		return fmt.Sprintf("build %.12s", key)
	}
	return image
}

// Image is what a provider makes sandboxes from.
type Image struct {
	Name string
	// ID changes whenever the content does.
	ID  string
	Env map[string]string
}

// BuildStep marks a sandbox that is made to be committed. Its /workspace is part of its image.
type BuildStep struct {
	// User runs its commands. Empty means the usual one.
	User string
}

// RootUser is a [BuildStep]'s user that may install packages.
const RootUser = "0:0"

// Builder is a provider that can keep a sandbox as an image.
type Builder interface {
	// Image finds an image, and pulls it if it must. For a built one, it may return [ErrNoImage].
	Image(ctx context.Context, name string, progress func(note string)) (Image, error)
	// Commit keeps the files of a sandbox that was made with a [BuildStep], which is of no use afterwards.
	Commit(ctx context.Context, id ID, name string) (Image, error)
	// Tag gives an image a name, and counts as a use of that name.
	Tag(ctx context.Context, image Image, name string) error
	// CollectImages removes a repository's images that were last used before a time, and that no sandbox has.
	CollectImages(ctx context.Context, repository string, keep map[string]bool, usedBefore time.Time) error
}
