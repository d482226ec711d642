package check

import (
	"slices"

	"rls/internal/config"
	"rls/internal/envoy/model"
)

// The codes of the warnings about Envoy's configuration. docs/envoy-check.md explains each.
const (
	CodeAbsentInput         config.Code = "absent-input"
	CodeChosenAddress       config.Code = "chosen-address"
	CodeCountedTwice        config.Code = "counted-twice"
	CodeFailsOpen           config.Code = "fails-open"
	CodeHiddenHostLimits    config.Code = "hidden-host-limits"
	CodeIgnoredOverride     config.Code = "ignored-override"
	CodeLiteralFormat       config.Code = "literal-format"
	CodeLostRelease         config.Code = "lost-release"
	CodeNeverCounted        config.Code = "never-counted"
	CodeNeverDenies         config.Code = "never-denies"
	CodePartialBody         config.Code = "partial-body"
	CodePartlyEnforced      config.Code = "partly-enforced"
	CodePathCase            config.Code = "path-case"
	CodePathNormalization   config.Code = "path-normalization"
	CodePathParameters      config.Code = "path-parameters"
	CodePathTrailingSlash   config.Code = "path-trailing-slash"
	CodePostpaidCost        config.Code = "postpaid-cost"
	CodeRawPath             config.Code = "raw-path"
	CodeReaderAddress       config.Code = "reader-address"
	CodeReaderFailsOpen     config.Code = "reader-fails-open"
	CodeReleaseDetails      config.Code = "release-details"
	CodeRequestType         config.Code = "request-type"
	CodeUncheckedExtension  config.Code = "unchecked-extension"
	CodeUncheckedMetadata   config.Code = "unchecked-metadata"
	CodeUncheckedResource   config.Code = "unchecked-resource"
	CodeUnlimitedRoute      config.Code = "unlimited-route"
	CodeUnmatchedDescriptor config.Code = "unmatched-descriptor"
	CodeUnreachedDomain     config.Code = "unreached-domain"
	CodeUnreachedRule       config.Code = "unreached-rule"
	CodeUnsentDescriptor    config.Code = "unsent-descriptor"
	CodeUnusedRequests      config.Code = "unused-requests"
)

// uncheckedCodes are the codes of the warnings which say that something was not checked.
var uncheckedCodes = []config.Code{CodeUncheckedExtension, CodeUncheckedMetadata, CodeUncheckedResource, model.CodeUnknownField}

// Codes lists the codes of the warnings about Envoy's configuration.
var Codes = slices.Concat(uncheckedCodes, []config.Code{
	CodeAbsentInput, CodeChosenAddress, CodeFailsOpen, CodeHiddenHostLimits, CodeIgnoredOverride, CodeLiteralFormat,
	CodeLostRelease, CodeNeverCounted, CodeNeverDenies, CodePartialBody, CodePartlyEnforced, CodePathCase, CodePathNormalization,
	CodePathParameters, CodePathTrailingSlash, CodePostpaidCost, CodeRawPath, CodeReaderFailsOpen, CodeReleaseDetails,
	CodeRequestType, CodeUnlimitedRoute, CodeUnmatchedDescriptor, CodeUnreachedDomain, CodeUnreachedRule, CodeUnsentDescriptor,
	CodeCountedTwice, CodeReaderAddress, CodeUnusedRequests,
})
