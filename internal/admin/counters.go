package admin

import (
	"context"

	"rls/internal/descriptors"
	"rls/internal/service"
)

// maxEntries bounds a descriptor.
const maxEntries = 100

// Descriptor is a hand-written descriptor in its domain.
type Descriptor struct {
	Domain  string              `json:"domain"`
	Entries []descriptors.Entry `json:"entries,omitempty"`
}

func (d Descriptor) checkSize() error {
	if len(d.Entries) == 0 || len(d.Entries) > maxEntries {
		return badField("entries", "a descriptor has from 1 to %d entries", maxEntries)
	}
	return nil
}

func (o Options) inspect(ctx context.Context, descriptor Descriptor) (service.Counters, error) {
	return o.onCounters(ctx, descriptor, o.Service.Inspect)
}

func (o Options) reset(ctx context.Context, descriptor Descriptor) (service.Counters, error) {
	return o.onCounters(ctx, descriptor, o.Service.Reset)
}

// counterAction is Inspect or Reset of a service.
type counterAction func(context.Context, string, []descriptors.Entry) (service.Counters, error)

func (o Options) onCounters(ctx context.Context, descriptor Descriptor, action counterAction) (service.Counters, error) {
	if err := descriptor.checkSize(); err != nil {
		return service.Counters{}, err
	}
	if tree := o.Service.Tree(); tree != nil {
		if _, err := tree.PickDomain(descriptor.Domain); err != nil {
			return service.Counters{}, badField("domain", "%v", err)
		}
	}
	counters, err := action(ctx, descriptor.Domain, descriptor.Entries)
	return counters, blameField("entries", err)
}
