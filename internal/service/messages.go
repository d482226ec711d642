package service

import (
	"google.golang.org/protobuf/types/known/structpb"

	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
)

// Request is Envoy's RateLimitRequest, with texts that may be any bytes.
type Request struct {
	Domain      string
	Descriptors []Descriptor
	// Hits is the cost of the descriptors that have none of their own; 0 means 1.
	Hits uint32
}

// Descriptor is one thing to count.
type Descriptor struct {
	Entries []descriptors.Entry
	// Facts, if not nil, stands in place of Entries. The domain's routes derive the descriptors from it.
	Facts *descriptors.Request
	// Override, if valid, is used in place of the file's limit.
	Override    descriptors.Limit
	HasOverride bool
	// Hits is the descriptor's own cost, if HasHits.
	Hits    uint64
	HasHits bool
	Refund  bool
}

// Answer is Envoy's RateLimitResponse. An Answer may be used again, which saves its allocations.
type Answer struct {
	OverLimit bool
	// Statuses has one item for each descriptor of the request.
	Statuses []Status
	Headers  []descriptors.Header
	Body     string

	// HoldsSlot says that ReleaseToken frees a request in flight. If the answer cannot be delivered,
	// [Service.Undelivered] must be told.
	HoldsSlot bool

	// These make up the dynamic metadata.
	DeniedBy, ShadowDeniedBy string
	ReleaseToken             string
	Metadata                 *structpb.Struct
	// Degraded says that on_store_error: local decided the call.
	Degraded bool
	// ForFacts says that the call had a request's facts, which gives ReleaseToken another name.
	ForFacts bool
}

// Status is the outcome for one descriptor.
type Status struct {
	Over bool
	// Limit is nil for a descriptor that was not counted.
	Limit     *descriptors.Limit
	Remaining uint64
	// Reset is in whole seconds, rounded up.
	Reset uint64
}

// TokenName returns the name of ReleaseToken in the dynamic metadata.
func (a *Answer) TokenName() string {
	if a.ForFacts {
		return facts.TokenKey
	}
	return ReleaseTokenKey
}

// Header returns the value of the first header with that very name, or "".
func (a *Answer) Header(name string) string {
	for _, h := range a.Headers {
		if h.Name == name {
			return h.Value
		}
	}
	return ""
}
