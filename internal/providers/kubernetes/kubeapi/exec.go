package kubeapi

import (
	"context"
	"errors"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	utilexec "k8s.io/client-go/util/exec"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"
)

// Exec is a program in a container. Writes go to its standard input.
type Exec struct {
	executor remotecommand.Executor
	stdin    *io.PipeReader
	toStdin  *io.PipeWriter
	life     context.Context
	hangUp   context.CancelFunc
}

// Exec prepares a program, which [Exec.Receive] starts.
func (c *Client) Exec(pod, container string, command []string) (*Exec, error) {
	url := c.rest.Post().Namespace(c.Namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Container: container, Command: command, Stdin: true, Stdout: true, Stderr: true}, c.params).URL()
	socket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, url.String())
	if err != nil {
		return nil, err
	}
	// As in kubectl, SPDY serves clusters before 1.30.
	spdy, err := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, url)
	if err != nil {
		return nil, err
	}
	e := &Exec{}
	e.executor, err = remotecommand.NewFallbackExecutor(socket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	e.stdin, e.toStdin = io.Pipe()
	// client-go logs each stream that is hung up on as an error. The zero logger discards.
	e.life, e.hangUp = context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	return e, err
}

// Receive runs the program, and copies its output until it ends. Whatever its exit
// code, that is no error.
func (e *Exec) Receive(stdout, stderr io.Writer) error {
	defer e.Close()
	err := e.executor.StreamWithContext(e.life, remotecommand.StreamOptions{Stdin: e.stdin, Stdout: stdout, Stderr: stderr})
	if errors.As(err, &utilexec.CodeExitError{}) {
		return nil
	}
	return err
}

func (e *Exec) Write(p []byte) (int, error) { return e.toStdin.Write(p) }

// Close hangs up, which ends the program's input and nothing else.
func (e *Exec) Close() error {
	e.hangUp()
	return e.stdin.Close()
}
