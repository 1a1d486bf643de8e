package docker

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// pullNoteEvery spaces out notes of progress, each of which is kept as an event.
const pullNoteEvery = 5 * time.Second

// needImage pulls an image unless the engine has it.
func (p *Provider) needImage(ctx context.Context, image string, progress func(string)) error {
	if _, err := p.engine.ImageInspect(ctx, image); !noSuch("image", err) {
		return explain("look for image "+image, err)
	}
	if sandbox.IsBuilt(image) {
		return errs.Errorf(errs.CodeProviderUnavailable, "a template's image was removed from the engine").
			WithCause(sandbox.ErrNoImage).
			WithRemedy("Build the template again.")
	}
	note := func(format string, args ...any) {
		if progress != nil {
			progress(fmt.Sprintf(format, args...))
		}
	}
	note("pulling image %s", image)
	began := time.Now()
	var noted time.Time
	err := p.pull(ctx, image, func(done, total int64) {
		if time.Since(noted) >= pullNoteEvery {
			noted = time.Now()
			note("pulling image %s: %s of %s", image, humanize.IBytes(uint64(done)), humanize.IBytes(uint64(total)))
		}
	})
	if err != nil {
		return errs.Errorf(errs.CodeProviderUnavailable, "pull image %s: %s%w", image, pullCause(err), err).
			WithRemedy("Check the image's name, and that the engine can reach its registry. A private one needs registry_user and registry_password.")
	}
	note("pulled image %s in %s", image, time.Since(began).Round(100*time.Millisecond))
	return nil
}

// pull reports bytes downloaded. The total grows as the engine starts on more layers.
func (p *Provider) pull(ctx context.Context, image string, downloaded func(done, total int64)) error {
	auth, err := authconfig.Encode(p.opts.loginFor(image))
	if err != nil {
		return err
	}
	stream, err := p.engine.ImagePull(ctx, image, client.ImagePullOptions{RegistryAuth: auth})
	if err != nil {
		return err
	}
	defer stream.Close()
	layers := map[string]jsonstream.Progress{}
	for message, err := range stream.JSONMessages(ctx) {
		switch {
		case err != nil:
			return err
		case message.Error != nil:
			return message.Error
		case message.Status == "Download complete":
			size := layers[message.ID].Total
			layers[message.ID] = jsonstream.Progress{Current: size, Total: size}
		case message.Status == "Downloading" && message.Progress != nil:
			layers[message.ID] = *message.Progress
			var done, total int64
			for _, layer := range layers {
				done, total = done+layer.Current, total+max(layer.Total, layer.Current)
			}
			downloaded(done, total)
		}
	}
	return nil
}

// The engine's two image stores word the same failures differently.
var (
	refusedLogin = regexp.MustCompile(`(?i)unauthorized|no basic auth credentials|authorization failed|authentication required|access denied`)
	missingImage = regexp.MustCompile(`(?i)manifest unknown|not found`)
)

func pullCause(err error) string {
	switch {
	case refusedLogin.MatchString(err.Error()):
		return "the registry refused the credentials: "
	case missingImage.MatchString(err.Error()):
		return "the registry has no such image: "
	}
	return ""
}
