package wire

// These are the field numbers of the messages that this package reads and writes, from Envoy's
// rls.proto and ratelimit.proto and from protobuf's well-known types.
const (
	// RateLimitRequest
	requestDomain      = 1
	requestDescriptors = 2
	requestHitsAddend  = 3

	// RateLimitDescriptor
	descriptorEntries        = 1
	descriptorLimit          = 2
	descriptorHitsAddend     = 3
	descriptorIsNegativeHits = 4

	// RateLimitDescriptor.Entry
	entryKey   = 1
	entryValue = 2

	// RateLimitDescriptor.RateLimitOverride
	overrideRequestsPerUnit = 1
	overrideUnit            = 2
	overrideUnitMultiplier  = 3

	// RateLimitResponse
	responseOverallCode     = 1
	responseStatuses        = 2
	responseHeadersToAdd    = 3
	responseRawBody         = 5
	responseDynamicMetadata = 6

	// RateLimitResponse.DescriptorStatus
	statusCode               = 1
	statusCurrentLimit       = 2
	statusLimitRemaining     = 3
	statusDurationUntilReset = 4

	// RateLimitResponse.RateLimit
	limitRequestsPerUnit = 1
	limitUnit            = 2
	limitName            = 3

	// HeaderValue
	headerKey   = 1
	headerValue = 2

	// UInt32Value and UInt64Value
	wrapperValue = 1

	// Duration
	durationSeconds = 1

	// Struct, an entry of its map, and Value
	structFields     = 1
	structEntryKey   = 1
	structEntryValue = 2
	valueString      = 3
	valueBool        = 4
)
