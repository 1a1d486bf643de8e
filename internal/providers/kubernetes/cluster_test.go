package kubernetes_test

import (
	"errors"
	"io"
	"testing"

	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// TestOnACluster gives each test a namespace of one real cluster.
func TestOnACluster(t *testing.T) {
	t.Parallel()
	cluster := kubetest.Start(t)
	for name, test := range map[string]func(*testing.T, site){
		"Conformance":                             conforms,
		"GNUTools":                                worksWithGNUTools,
		"PodsAreConfined":                         confinesPods,
		"ALostPodIsAStoppedSandbox":               survivesItsPod,
		"ADeletedClaimCanStillBeSaved":            savesADeletedClaim,
		"AFailedStartSaysWhyAndLeavesNothing":     explainsFailedStarts,
		"QuotasAreNamed":                          explainsQuotas,
		"AFailedResumeKeepsTheClaim":              keepsTheClaimOfAFailedResume,
		"AVolumeWhoseNodeIsGoneIsNamed":           namesAStrandedVolume,
		"ASlowStartIsInTheHistory":                notesASlowStart,
		"AStuckPodIsNamed":                        namesAStuckPod,
		"TheChartLetsSandboxesReachResolvers":     opensResolvers,
		"AnInterruptedCreateLeavesNothingUnknown": survivesInterruptedCreates,
		"UnknownIsNotGone":                        survivesOutages,
		"OtherProgramsPodsAreReadOnly":            readsForeignPods,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, site{cluster, cluster.Namespace(t)})
		})
	}
}

func conforms(t *testing.T, s site) {
	opts := kubernetes.Options{Guest: guesttest.Binaries(t)}
	t.Cleanup(func() { s.expectContents(t) })
	providertest.Run(t, providertest.Suite{Provider: s.open(t, opts), Reconnect: func() sandbox.Provider { return s.open(t, opts) }, Parallel: true})
}

// The conformance suite runs on busybox. Dash and GNU's tools are what Debian's images have.
func worksWithGNUTools(t *testing.T, s site) {
	const image = "sandboard.invalid/gnu:test"
	s.cluster.Import(t, image, dockertest.GNULayer(t))
	b := create(t, s.open(t, kubernetes.Options{Image: image}), request())
	items := []providertest.Item{
		providertest.Dir("shut").WithMode(0), providertest.File("shut/it's\nsecret", "kept").WithMode(0o200), providertest.Link("shut/link", "/bin"),
		providertest.Dir("sealed").WithMode(0o555), providertest.File("sealed/shared", "all").WithMode(0o666),
	}
	must(t, b.Import(t.Context(), providertest.TreeOf(items...)))
	enough := errors.New("enough")
	is(t, "an export that is stopped", b.Export(t.Context())(func(workspace.Entry, io.Reader) error { return enough }), enough)
	providertest.WantTree(t, b.Export(t.Context()), items)
	equal(t, "the mode after the exports", b.sh("stat -c %A shut | tr S -"), "d---------")

	// The guest is the sandbox's to stop or kill. A new connection mends either.
	for _, signal := range []string{"STOP", "KILL"} {
		must(t, errOf(b.Stat(t.Context(), at("sealed"))))
		guest := b.sh("echo $PPID")
		s.cluster.Kubectl(t, "exec", "--namespace", s.Name, b.name, "--", "sh", "-c", "kill -"+signal+" "+guest)
		must(t, errOf(s.open(t, kubernetes.Options{Image: image}).Workspace(b.id).Stat(t.Context(), at("sealed"))))
		must(t, errOf(b.Stat(t.Context(), at("sealed"))))
	}

	result, err := b.try("kill 0")
	must(t, err)
	equal(t, "the exit code of a command that kills its shell", result.ExitCode, 128+15)
}
