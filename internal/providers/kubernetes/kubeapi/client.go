// Package kubeapi is client-go cut down to the kinds that sandboxes are made of. Its
// generated clients would link the types of every API group into the binary.
package kubeapi

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Object is a pointer to one of the core group's kinds.
type Object interface {
	comparable
	runtime.Object
	metav1.Object
}

// List is a pointer to a list of them.
type List interface {
	runtime.Object
	metav1.ListInterface
}

// Kind is the typed client of one kind.
type Kind[T Object, L List] struct {
	*gentype.ClientWithList[T, L]
	resource string
}

// Client calls one namespace of a cluster.
type Client struct {
	Namespace string
	Pods      Kind[*corev1.Pod, *corev1.PodList]
	Claims    Kind[*corev1.PersistentVolumeClaim, *corev1.PersistentVolumeClaimList]
	Events    Kind[*corev1.Event, *corev1.EventList]

	config *rest.Config
	rest   *rest.RESTClient
	params runtime.ParameterCodec
}

// Load reads a kubeconfig, or with no path the Pod's own service account. It also
// returns the namespace that either names.
func Load(path string) (config *rest.Config, namespace string, err error) {
	if path == "" {
		if config, err = rest.InClusterConfig(); err != nil {
			return nil, "", fmt.Errorf("kubeconfig is required outside a cluster: %w", err)
		}
		// With no file to load, it turns to the service account.
		namespace, _, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{}, &clientcmd.ConfigOverrides{}).Namespace()
		return config, namespace, err
	}
	var source clientcmd.ClientConfig
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err == nil {
		// Not the deferred loader, which lets the service account stand in for an empty file.
		source = clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{})
		config, err = source.ClientConfig()
	}
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", fmt.Errorf("kubeconfig %s has no current context with a cluster", path)
	} else if err != nil {
		return nil, "", fmt.Errorf("kubeconfig: %w", err)
	}
	namespace, _, err = source.Namespace()
	return config, namespace, err
}

// New does not call the cluster.
func New(config *rest.Config, namespace string) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	// The API server shares itself out. The client's own limit would queue commands behind a scan.
	config.QPS, config.UserAgent = -1, "sandboard"
	api, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	c := &Client{Namespace: namespace, config: config, rest: api, params: runtime.NewParameterCodec(scheme)}
	c.Pods = NewKind[corev1.Pod, corev1.PodList](c, "pods")
	c.Claims = NewKind[corev1.PersistentVolumeClaim, corev1.PersistentVolumeClaimList](c, "persistentvolumeclaims")
	c.Events = NewKind[corev1.Event, corev1.EventList](c, "events")
	return c, nil
}

// NewKind returns the client of a kind of the core group.
func NewKind[O, OL any, T interface {
	*O
	Object
}, L interface {
	*OL
	List
}](c *Client, resource string) Kind[T, L] {
	typed := gentype.NewClientWithList(resource, c.rest, c.params, c.Namespace,
		func() T { return new(O) }, func() L { return new(OL) }, gentype.PrefersProtobuf[T]())
	return Kind[T, L]{typed, resource}
}

// Close drops idle connections.
func (c *Client) Close() {
	if c.rest.Client != nil {
		utilnet.CloseIdleConnectionsFor(c.rest.Client.Transport)
	}
}
