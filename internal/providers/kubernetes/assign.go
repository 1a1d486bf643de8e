package kubernetes

import (
	"context"
	"encoding/json"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// claimPatch is a merge patch, which the API server refuses if the claim has changed since that version.
type claimPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]string  `json:"labels"`
		Annotations     map[string]*string `json:"annotations"`
	} `json:"metadata"`
}

// Assign implements [sandbox.Assigner]. Only the claim changes: its present Pod keeps a spare's labels.
func (p *Provider) Assign(ctx context.Context, id sandbox.ID, labels sandbox.Labels) (remote sandbox.Remote, _ error) {
	err := retry.OnError(retry.DefaultBackoff, apierrors.IsConflict, func() error {
		found, err := p.find(ctx, id)
		remote = found.Remote
		switch {
		case err != nil || maps.Equal(found.Labels, labels):
			return err
		case found.claim == nil || found.Labels[sandbox.LabelSpare] == "" || found.claim.Annotations[annotationAssigned] != "":
			return sandbox.ErrAssigned
		}
		remote.Labels = maps.Clone(labels)
		_, err = p.api.Claims.Patch(ctx, string(id), types.MergePatchType, ownerPatch(found, labels), metav1.PatchOptions{})
		return sandboxClient{p, id}.checkGone(ctx, explain("mark the claim with its owner", err))
	})
	if err != nil {
		return sandbox.Remote{}, err
	}
	return remote, nil
}

func ownerPatch(found inspected, labels sandbox.Labels) []byte {
	var patch claimPatch
	patch.Metadata.ResourceVersion = found.claim.ResourceVersion
	patch.Metadata.Labels = map[string]string{sandbox.LabelDigest: labels[sandbox.LabelDigest]}
	patch.Metadata.Annotations = map[string]*string{annotationAssigned: new("true")}
	for name := range found.Labels {
		patch.Metadata.Annotations[name] = nil
	}
	for name, value := range labels {
		patch.Metadata.Annotations[name] = &value
	}
	text, _ := json.Marshal(patch) // Strings always marshal.
	return text
}
