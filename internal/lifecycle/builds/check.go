package builds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func cannotBuild(name sandbox.ProviderName) error {
	return errs.Errorf(errs.CodeUnsupported, "provider %q does not support template builds, which need Docker", name).
		WithRemedy("Build an image yourself, and name it in a profile.")
}

func (b *Builds) checkCanBuild(tenant fleet.Tenant) error {
	in := b.settings.Load()
	builds := func(prov *settings.Provider) bool { return prov.Builder != nil && prov.Limit.Admits(tenant) }
	if !slices.ContainsFunc(in.Configured, builds) {
		return cannotBuild(in.DefaultFor(tenant))
	}
	return nil
}

// checkName refuses a name that would be taken for something else.
func (b *Builds) checkName(ctx context.Context, ref fleet.TemplateRef) error {
	name := fleet.ProfileName(ref.Name)
	profile, _ := b.settings.Profiles().Offered(ref.Tenant, name)
	if profile.Name == name || name == fleet.BaseProfile {
		return errs.Invalid("name %q is that of a profile, which only the server's configuration can change", name)
	}
	_, err := b.db.Snapshot(ctx, fleet.OneTenant(ref.Tenant), string(name))
	if err == nil {
		return errs.Invalid("name %q is that of a snapshot", name)
	}
	if errors.Is(err, fleet.ErrNoRecord) {
		return nil
	}
	return err
}

func checkTags(tags []fleet.Tag) (err error) {
	for _, tag := range tags {
		err = cmp.Or(err, tag.Check())
	}
	return err
}

func checkSizes(wanted fleet.BuildProgress) error {
	const leastMemory = 128 << 20
	if wanted.CPUs < 0 || wanted.Memory != 0 && wanted.Memory < leastMemory {
		return errs.Invalid("cpuCount must be positive, and memoryMB at least 128")
	}
	return nil
}

func checkRequest(req fleet.BuildRequest) error {
	if len(req.Steps) > fleet.MaxBuildSteps {
		return errs.Errorf(errs.CodeTooLarge, "the build has %d steps; the limit is %d", len(req.Steps), fleet.MaxBuildSteps)
	}
	if req.FromImage != "" && req.FromTemplate != "" {
		return errs.Invalid("give fromImage or fromTemplate, not both")
	}
	for i, step := range req.Steps {
		if err := checkStep(step); err != nil {
			return errs.Invalid("step %d: %w", i+1, err)
		}
	}
	return cmp.Or(checkLine(cmp.Or(req.Start, "true")), checkLine(cmp.Or(req.Ready, "true")))
}

func checkLine(line string) error {
	_, err := sandbox.Command{Line: line}.WithDefaults()
	return err
}

var modes = regexp.MustCompile(`^([0-7]{3,4})?$`)

func checkStep(step fleet.Instruction) error {
	args := step.Args
	switch step.Type {
	case fleet.InstructionRun:
		return checkLine(arg(step, 0))
	case fleet.InstructionCopy:
		if arg(step, 0) == "" || arg(step, 1) == "" || !modes.MatchString(arg(step, 3)) {
			return errors.New("COPY takes a source, a destination, an owner and an octal mode")
		}
		return step.Files.Check()
	case fleet.InstructionEnv:
		if len(args)%2 != 0 {
			return errors.New("ENV takes names and values in turn")
		}
		env := map[string]string{}
		for pair := range slices.Chunk(args, 2) {
			env[pair[0]] = pair[1]
		}
		return sandbox.CheckEnv(env)
	case fleet.InstructionWorkdir, fleet.InstructionUser:
		if arg(step, 0) == "" {
			return fmt.Errorf("%s takes one value", step.Type)
		}
		return nil
	default:
		return fmt.Errorf("Sandboard does not support %.40q", step.Type) //nolint:staticcheck // It is a name.
	}
}

// arg is empty for one that was left out.
func arg(step fleet.Instruction, i int) string {
	if i >= len(step.Args) {
		return ""
	}
	return step.Args[i]
}

// base is what a build starts from.
type base struct {
	provider *settings.Provider
	// from is as in [fleet.Built].
	from  fleet.ProfileName
	image string
	// setup is a profile's, and runs as a step.
	setup  string
	launch fleet.Launch
}

// e2bBase is the image that the SDK names when it is given none.
const e2bBase = "e2bdev/base"

func (b *Builds) baseOf(tenant fleet.Tenant, req fleet.BuildRequest) (start base, _ error) {
	in := b.settings.Load()
	profile := in.Parent(tenant, "")
	if name := fleet.ProfileName(req.FromTemplate); name != "" && name != fleet.BaseProfile {
		offered, found := b.settings.Profiles().Offered(tenant, name)
		if !found && name != fleet.InterpreterProfile {
			return base{}, fleet.TemplateNotFound(req.FromTemplate)
		}
		if found {
			profile = offered
			start.from = offered.Name
		}
	}
	if template, built := in.Templates.Named(start.from); built {
		start.from = template.From
		start.launch = template.Runs
	}
	prov, err := b.settings.ProviderFor(tenant, cmp.Or(profile.Provider, in.DefaultFor(tenant)))
	if err != nil {
		return base{}, err
	}
	if prov.Builder == nil {
		return base{}, cannotBuild(prov.Name)
	}
	start.provider = prov
	start.image = prov.Make(profile.Shape).Image
	switch image := strings.TrimSuffix(req.FromImage, ":latest"); {
	case req.FromTemplate != "":
		start.setup = profile.Setup
	case image == "" || image == e2bBase:
		start.image = prov.Caps.Shape.Image
	case !permits(in, tenant, prov, req.FromImage):
		return base{}, errs.Errorf(errs.CodeForbidden, "the configuration does not permit builds from image %.200q", req.FromImage).
			WithRemedy("An admin can add it to policy.template_images.")
	default:
		start.image = req.FromImage
	}
	return start, nil
}

// permits allows what the tenant's sessions could run anyway, and what the policy names.
func permits(in *settings.Version, tenant fleet.Tenant, prov *settings.Provider, image string) bool {
	hasIt := func(profile fleet.Profile) bool { return profile.Image == image && profile.Tenants.Admits(tenant) }
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, image) // The configuration admits only valid patterns.
		return matched
	}
	if image == prov.Caps.Shape.Image || slices.ContainsFunc(in.Profiles, hasIt) {
		return true
	}
	// The engine also finds an image by its id, and those of other tenants' builds have one.
	return !imageIDs.MatchString(image) && !sandbox.IsBuilt(image) && slices.ContainsFunc(in.Policy.For(tenant).TemplateImages, matches)
}

var imageIDs = regexp.MustCompile(`^(sha256:)?[0-9a-f]+$`)
