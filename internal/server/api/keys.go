package api

import (
	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server"
)

func keyRoutes(a *router) {
	a.tag = "Service"
	answer(a, endpoint{
		route:   "POST /secret-key/rotate",
		right:   auth.Manage,
		id:      "rotate-key",
		summary: "Move all that is encrypted to a new key, and go on accepting the old one; repeatable",
	}, rotateKey)
	answer(a, endpoint{
		route:   "POST /secret-key/retire",
		right:   auth.Manage,
		id:      "retire-key",
		summary: "Finish a rotation, once nothing that is stored needs the old key",
	}, retireKey)
}

type keyChangeJSON struct {
	Reason string `json:"reason" doc:"Why, for the audit."`
}

type rotationJSON struct {
	Moved      int    `json:"moved" doc:"The sessions and templates that this call moved to the new key."`
	Unreadable int    `json:"unreadable" doc:"Those that neither key opens. They are left as they are."`
	Next       string `json:"next" doc:"What is left to do."`
}

func showRotation(rotation app.Rotation, err error) (rotationJSON, error) {
	return rotationJSON{Moved: rotation.Moved, Unreadable: rotation.Unreadable, Next: rotation.Next}, err
}

func rotateKey(r *server.Request, in *struct{ Body keyChangeJSON }) (rotationJSON, error) {
	return showRotation(r.Caller.Service().RotateKey(r.Ctx(), in.Body.Reason))
}

func retireKey(r *server.Request, in *struct{ Body keyChangeJSON }) (rotationJSON, error) {
	return showRotation(r.Caller.Service().RetireKey(r.Ctx(), in.Body.Reason))
}
