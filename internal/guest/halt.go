package guest

import (
	"context"
	"net/http"
)

// Halt implements [sandbox.Halter].
func (c Client) Halt(ctx context.Context) error {
	return c.send(ctx, call{method: http.MethodPost, path: "/halt"})
}
