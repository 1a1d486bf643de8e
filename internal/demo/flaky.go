package demo

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/sandbox"
)

var errOutage = errors.New("503 Service Unavailable (an outage staged by the demo)")

// flaky is a real provider whose control plane can be made to fail for a while.
type flaky struct {
	sandbox.Provider
	outage outage
	miner  stagedMiner
}

func (f *flaky) Features() sandbox.Features {
	has := f.Provider.Features()
	has.Lister = f
	if has.Hosts != nil {
		has.Hosts = minerHosts{has.Hosts, &f.miner}
	}
	return has
}

func (f *flaky) Get(ctx context.Context, id sandbox.ID) (sandbox.Remote, error) {
	if f.outage.on() {
		return sandbox.Remote{}, errOutage
	}
	return f.Provider.Get(ctx, id)
}

func (f *flaky) List(ctx context.Context, digest sandbox.Digest, visit func(sandbox.Remote)) error {
	if f.outage.on() {
		return errOutage
	}
	return f.Provider.Features().Lister.List(ctx, digest, visit)
}

func (f *flaky) Delete(ctx context.Context, id sandbox.ID) error {
	if f.outage.on() {
		return errOutage
	}
	return f.Provider.Delete(ctx, id)
}
