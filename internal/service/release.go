package service

import (
	"cmp"
	"context"
	"strings"

	"rls/internal/descriptors"
)

// The keys of a release descriptor. The first is also the token's name in dynamic metadata.
const (
	ReleaseTokenKey   = descriptors.ReleaseTokenKey
	ReleaseStatusKey  = "status"
	ReleaseDetailsKey = "details"
)

func isRelease(desc *Descriptor) bool {
	return len(desc.Entries) > 0 && desc.Entries[0].Key == ReleaseTokenKey
}

// release spends the request's release tokens. It comes first, so that the call's other descriptors
// see the hits that it gives back.
func (d *decision) release(ctx context.Context) error {
	var err error
	for i := range d.req.Descriptors {
		if desc := &d.req.Descriptors[i]; isRelease(desc) {
			err = cmp.Or(err, d.releaseDescriptor(ctx, desc.Entries))
		}
	}
	return err
}

func (s *Service) releaseDescriptor(ctx context.Context, entries []descriptors.Entry) error {
	var status, details string
	for _, e := range entries[1:] {
		switch e.Key {
		case ReleaseStatusKey:
			status = shortCopy(e.Value)
		case ReleaseDetailsKey:
			details = shortCopy(e.Value)
		}
	}
	return s.spendToken(ctx, entries[0].Value, status, details)
}

func (s *Service) spendToken(ctx context.Context, token, status, details string) error {
	return s.opts.Limiter.Release(ctx, token, func(releaseOn string) bool {
		return descriptors.ReleaseOn(releaseOn).Covers(status, details)
	})
}

// shortCopy keeps a release that waits in the backlog from holding its whole request in memory.
// Cutting the text changes no result, because every value that release_on matches is shorter.
func shortCopy(text string) string {
	const maxLength = 32
	return strings.Clone(text[:min(len(text), maxLength)])
}

// Undelivered spends the token of an answer that did not reach its caller, as for a request that
// ended with no status. That gives back only requests in flight.
func (s *Service) Undelivered(token string) {
	// After an error, the release waits in the backlog.
	_ = s.spendToken(context.Background(), token, "", "")
}
