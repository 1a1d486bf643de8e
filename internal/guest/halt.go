package guest

import (
	"context"
	"net/http"

	"github.com/sandboard/sandboard/internal/sandbox"
)

var _ sandbox.Halter = Client{}

// Halt implements [sandbox.Halter].
func (c Client) Halt(ctx context.Context) error {
	return c.send(ctx, call{method: http.MethodPost, path: "/halt"})
}
