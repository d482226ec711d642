package service

import (
	"context"

	"rls/internal/descriptors"
)

// The keys of a release descriptor. The first is also the token's name in dynamic metadata.
const (
	ReleaseTokenKey   = "release_token"
	ReleaseStatusKey  = "status"
	ReleaseDetailsKey = "details"
)

func isRelease(desc *Descriptor) bool {
	return len(desc.Entries) > 0 && desc.Entries[0].Key == ReleaseTokenKey
}

// release spends the request's release tokens. It comes first, so that the call's other descriptors see the slots.
func (d *decision) release(ctx context.Context) error {
	for i := range d.req.Descriptors {
		if desc := &d.req.Descriptors[i]; isRelease(desc) {
			if err := d.spendToken(ctx, desc.Entries); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *decision) spendToken(ctx context.Context, entries []descriptors.Entry) error {
	var status, details string
	for _, e := range entries[1:] {
		switch e.Key {
		case ReleaseStatusKey:
			status = e.Value
		case ReleaseDetailsKey:
			details = e.Value
		}
	}
	released, err := d.opts.Limiter.Release(ctx, entries[0].Value, func(releaseOn string) bool {
		return descriptors.ReleaseOn(releaseOn).Covers(status, details)
	})
	d.opts.Metrics.Released.Add(uint64(released))
	return err
}
