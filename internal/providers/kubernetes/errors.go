package kubernetes

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sandboard/sandboard/internal/errs"
)

// refused reports a call that certainly changed nothing.
func refused(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := status.Status().Code
		return code >= http.StatusBadRequest && code < http.StatusInternalServerError && code != http.StatusRequestTimeout
	}
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// remedies are advice for what the cluster says. They decide nothing else.
var remedies = []struct{ sign, remedy string }{
	{"quota", "Raise the namespace's ResourceQuota, or pause or reclaim other sandboxes."},
	{"runtimeclass", "Set runtime_class to one in `kubectl get runtimeclass`, or unset it."},
	{"usage per", "Set memory, cpus and disk within the namespace's LimitRange."},
	{"limit to request ratio", "Allow a higher ratio in the namespace's LimitRange."},
	{`namespaces "`, "Create the namespace, or correct namespace."},
	{"in api group", "Give the server's account the role in the Helm chart's rbac.yaml, in this namespace."},
	{"unauthorized", "Renew the credentials in kubeconfig."},
	{"certificate", "Check the certificate authority in kubeconfig."},
	{"dial tcp", "Check that the API server is up, and its address in kubeconfig."},
}

// explain says what failed and, where the cause is a known one, what to do.
func explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", doing, err)
	if apierrors.IsTooManyRequests(err) {
		return withRemedy(err, "The API server is shedding load. Try again shortly, or lower concurrency.")
	}
	said := strings.ToLower(err.Error())
	for _, known := range remedies {
		if strings.Contains(said, known.sign) {
			return withRemedy(err, known.remedy)
		}
	}
	return err
}

func withRemedy(err error, remedy string) error {
	return errs.Errorf(errs.CodeProviderUnavailable, "%w", err).WithRemedy(remedy)
}
