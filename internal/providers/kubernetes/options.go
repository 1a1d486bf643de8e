package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// What a sandbox has if its options say nothing.
const (
	DefaultMemory       = 2 << 30
	DefaultCPUs         = 1
	DefaultDisk         = 10 << 30
	DefaultUser         = "1000"
	DefaultStartTimeout = 2 * time.Minute
)

const (
	// minMemory is what the runtime and the guest need.
	minMemory = 32 << 20
	minDisk   = 16 << 20
	minCPUs   = 0.01
	maxCPUs   = 4096
	// maxAnnotations is half of what a Pod may have, since the cluster adds its own.
	maxAnnotations = 128 << 10
	// maxStartTimeout leaves time to clean up before the engine gives up on a create.
	maxStartTimeout = 10 * time.Minute
)

// Options configure a provider. Only Image is required.
type Options struct {
	// Kubeconfig is a file's path. Empty means the service account of the server's own Pod.
	Kubeconfig string
	// Namespace is by default that of the kubeconfig's context, or of the server's own Pod.
	Namespace string
	Image     string
	// PullSecrets name Secrets in the namespace.
	PullSecrets []string
	// User is an id other than root's, with an optional group's.
	User string
	// StorageClass and RuntimeClass are by default the cluster's.
	StorageClass string
	RuntimeClass string
	NodeSelector map[string]string
	Tolerations  []Toleration
	// PodLabels and PodAnnotations are put on each Pod. An annotation replaces a default one of the same name.
	PodLabels      map[string]string
	PodAnnotations map[string]string
	// Disk and Memory are in bytes.
	Disk   int64
	Memory int64
	CPUs   float64
	// Internet says whether the cluster lets sandboxes out. Nil means that it is not known.
	Internet *bool
	// StartTimeout is how long a Pod may take to run.
	StartTimeout time.Duration
	// Concurrency bounds background calls.
	Concurrency int
	// Guest supplies the program that hosts processes. Without it there is only Exec.
	Guest *guest.Binaries
}

// Toleration lets sandboxes run on nodes with a taint. Its fields are Kubernetes' own.
type Toleration struct {
	Key      string
	Operator string
	Value    string
	Effect   string
}

// complete fills in the defaults, and names each setting that is wrong.
func (o Options) complete() (Options, error) {
	o.Memory, o.CPUs, o.Disk = cmp.Or(o.Memory, DefaultMemory), cmp.Or(o.CPUs, DefaultCPUs), cmp.Or(o.Disk, DefaultDisk)
	o.User, o.StartTimeout = cmp.Or(o.User, DefaultUser), cmp.Or(o.StartTimeout, DefaultStartTimeout)
	var p problems
	if _, err := reference.ParseNormalizedNamed(o.Image); o.Image == "" {
		p.require(false, "image is required, such as python:3.13-slim")
	} else {
		p.require(err == nil, "image %q is not the name of an image: %v", o.Image, err)
	}
	p.require(o.Memory >= minMemory, "memory is %d bytes; it must be at least 32 MiB", o.Memory)
	p.require(o.Disk >= minDisk, "disk is %d bytes; it must be at least 16 MiB", o.Disk)
	p.require(o.CPUs >= minCPUs && o.CPUs <= maxCPUs, "cpus is %v; it must be from %v to %v", o.CPUs, minCPUs, maxCPUs)
	p.require(o.StartTimeout > 0 && o.StartTimeout <= maxStartTimeout, "start_timeout is %s; it must be positive, and at most 10m", o.StartTimeout)
	p.require(o.Concurrency >= 0, "concurrency is %d; it may not be negative", o.Concurrency)
	p.optionalName("namespace", o.Namespace, validation.IsDNS1123Label)
	p.optionalName("storage_class", o.StorageClass, validation.IsDNS1123Subdomain)
	p.optionalName("runtime_class", o.RuntimeClass, validation.IsDNS1123Subdomain)
	for i, name := range o.PullSecrets {
		p.name(fmt.Sprintf("pull_secrets[%d]", i), name, validation.IsDNS1123Subdomain)
	}
	for _, label := range slices.Sorted(maps.Keys(o.NodeSelector)) {
		p.name("node_selector", label, validation.IsQualifiedName)
		p.name("node_selector."+label, o.NodeSelector[label], validation.IsValidLabelValue)
	}
	for _, name := range slices.Sorted(maps.Keys(o.PodLabels)) {
		p.metadataName("pod_labels", name)
		p.name("pod_labels."+name, o.PodLabels[name], validation.IsValidLabelValue)
	}
	annotated := 0
	for _, name := range slices.Sorted(maps.Keys(o.PodAnnotations)) {
		p.metadataName("pod_annotations", name)
		annotated += len(name) + len(o.PodAnnotations[name])
	}
	p.require(annotated <= maxAnnotations, "pod_annotations hold %d bytes; the limit is 128 KiB", annotated)
	for i, toleration := range o.Tolerations {
		toleration.check(&p, fmt.Sprintf("tolerations[%d]", i))
	}
	return o, errors.Join(p...)
}

func (t Toleration) check(p *problems, key string) {
	exists := t.Operator == string(corev1.TolerationOpExists)
	p.optionalName(key+".key", t.Key, validation.IsQualifiedName)
	p.name(key+".value", t.Value, validation.IsValidLabelValue)
	p.require(exists || t.Operator == "" || t.Operator == string(corev1.TolerationOpEqual), "%s.operator must be Equal or Exists, not %q", key, t.Operator)
	p.require(exists || t.Key != "", "%s.key is required, unless operator is Exists", key)
	p.require(!exists || t.Value == "", "%s.value does not go with operator Exists", key)
	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	p.require(slices.Contains(effects, corev1.TaintEffect(t.Effect)), "%s.effect must be NoSchedule, PreferNoSchedule or NoExecute, not %q", key, t.Effect)
}

type problems []error

func (p *problems) require(holds bool, format string, args ...any) {
	if !holds {
		*p = append(*p, fmt.Errorf(format, args...))
	}
}

// name refuses now what the API server would refuse at each create.
func (p *problems) name(key, value string, check func(string) []string) {
	wrong := check(value)
	p.require(len(wrong) == 0, "%s: %q is not valid in Kubernetes: %s", key, value, strings.Join(wrong, "; "))
}

// metadataName refuses Sandboard's own names, by which it and the chart's NetworkPolicy know a sandbox.
func (p *problems) metadataName(key, name string) {
	p.name(key, name, validation.IsQualifiedName)
	p.require(!strings.HasPrefix(name, "sandboard."), "%s: %q is not allowed, because Sandboard sets the names that begin so", key, name)
}

func (p *problems) optionalName(key, value string, check func(string) []string) {
	if value != "" {
		p.name(key, value, check)
	}
}

// user is who a sandbox's processes run as.
type user struct{ uid, gid int64 }

func parseUser(text string) (user, error) {
	name, group, hasGroup := strings.Cut(text, ":")
	if !hasGroup {
		group = name
	}
	uid, uidErr := strconv.ParseInt(name, 10, 32)
	gid, gidErr := strconv.ParseInt(group, 10, 32)
	if uidErr != nil || gidErr != nil || uid <= 0 || gid < 0 {
		return user{}, fmt.Errorf("user is %q; it must be a number other than root's 0, with an optional group, such as 1000:1000", text)
	}
	return user{uid, gid}, nil
}

func (o Options) shape() sandbox.Shape {
	return sandbox.Shape{Image: o.Image, Memory: o.Memory, CPUs: o.CPUs, Disk: o.Disk}
}

// CheckShape refuses what the options could not hold either.
func CheckShape(shape sandbox.Shape) error {
	_, err := Options{Image: cmp.Or(shape.Image, "any"), Memory: shape.Memory, CPUs: shape.CPUs}.complete()
	return err
}
