package kubernetes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func readsForeignPods(t *testing.T, s site) {
	ctx, p := t.Context(), s.open(t, kubernetes.Options{Guest: guesttest.Binaries(t)})
	// Its labels are copied from a sandbox, and its workspace is in its second container.
	manifest := fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata:
  name: agent-0
  namespace: %s
  labels: {org: acme, sandboard.digest: abc, sandboard.kubernetes.sandbox: sandboard-0123456789abcdef}
  annotations: {chat: "chat@7"}
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: work, emptyDir: {}}]
  containers:
    - {name: sidecar, image: %[2]q, securityContext: &confined {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
    - name: agent
      image: %[2]q
      command: [sh, -c, "echo theirs > /workspace/a.txt; exec sleep 1000000"]
      volumeMounts: [{name: work, mountPath: /workspace}]
      securityContext: *confined`, s.Name, kubetest.Image)
	s.cluster.Create(t, manifest)
	var found sandbox.Remote
	testenv.Eventually(t, patience, "the Pod's file", func() bool {
		must(t, p.List(ctx, "", func(remote sandbox.Remote) { found = remote }))
		content, _ := providertest.ReadFile(ctx, p.Workspace(found.ID), at("a.txt"))
		return found.State == sandbox.StateRunning && content == "theirs\n"
	})
	equal(t, "the labels", found.Labels["org"]+" "+found.Labels["chat"]+" "+found.Labels[sandbox.LabelDigest], "acme chat@7 ")

	b := box{p.Workspace(found.ID), t, p, found.ID, "agent-0"}
	for call, err := range map[string]error{
		"Write": errOf(b.Write(ctx, at("a.txt"), strings.NewReader("ours"))), "Remove": b.Remove(ctx, at("a.txt")), "Exec": errOf(b.try("true")),
		"Import": b.Import(ctx, providertest.TreeOf(providertest.File("b", "b"))), "Pause": p.Pause(ctx, b.id), "Resume": p.Resume(ctx, b.id),
		"Resources": errOf(p.Features().Hosts.Host(b.id).Resources(ctx, true)),
	} {
		equal(t, call, errs.CodeOf(err), errs.CodeUnsupported)
	}
	items, err := providertest.Collect(b.Export(ctx))
	if err != nil || len(items) != 1 || items[0].Content != "theirs\n" {
		t.Errorf("the export holds %v, %v", items, err)
	}
	equal(t, "what was installed", s.cluster.Kubectl(t, "exec", "--namespace", s.Name, b.name, "--container", "agent", "--", "find", "/tmp", "/dev/shm", "-mindepth", "1"), "")

	// Its program makes another of the same name, which a repeated reclaim must spare.
	must(t, p.Delete(ctx, b.id))
	s.cluster.Create(t, manifest)
	equal(t, "the first one's state", b.state(), sandbox.StateGone)
	must(t, p.Delete(ctx, b.id))
	s.expectContents(t, "pod agent-0")
}
