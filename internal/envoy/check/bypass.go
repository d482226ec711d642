package check

import (
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"rls/internal/bodyreader"
	"rls/internal/descriptors"
	"rls/internal/envoy/model"
)

const forwardedFor = "x-forwarded-for"

// checkAbsentInputs finds what a client can leave out, so that the descriptor is not sent or reaches no rule.
func (c *checker) checkAbsentInputs(v *visit, d *model.Descriptor, entries []model.Entry) {
	for i, e := range entries {
		a := e.Action
		input := clientInput(a)
		if input == "" || e.Presence == model.Always || e.Presence == model.Never || a.Default != "" {
			continue
		}
		shorter, sent := model.Form(entries, i)
		switch {
		case sent:
			if len(c.reach(v.domain, shorter)) == 0 && !d.HasLimit {
				c.warnf(a.At, CodeAbsentInput, "a client that leaves out %s sends a descriptor that is one entry short, and reaches no rule; add a rule at that depth", input)
			}
		case isGated(d, a), a.Source == model.Header && v.hasFallbackFor(a.Name):
		default:
			c.warnf(a.At, CodeAbsentInput, "a client that leaves out %s is not counted, since Envoy drops the descriptor; %s", input, fallbackHint(a))
		}
	}
	if format := d.Cost.GetFormat(); readsHeader(format) {
		c.warnf(c.model.Positions.At(d.Cost), CodeAbsentInput, "a client that leaves out the header of %s is not counted, since Envoy drops a descriptor whose cost is no number", format)
	}
}

// clientInput names what a client can leave out so that an action has no value. It is empty if there is nothing.
func clientInput(a *model.Action) string {
	switch a.Source {
	case model.Header:
		// Envoy adds x-forwarded-for itself, and checkChosenAddress covers the cases where it does not.
		if a.Name != forwardedFor {
			return "the header " + a.Name
		}
	case model.QueryParameter:
		return "the query parameter " + a.Name
	case model.Claim:
		return "the claim " + a.Name
	case model.DynamicMetadata:
		return "what sets " + metadataName(a)
	case model.Expression:
		if strings.Contains(a.Name, "request.headers[") && !strings.Contains(a.Name, " in request.headers") {
			return "a header of " + a.Name
		}
	case model.Constant:
		if readsHeader(a.Value) {
			return "the header of " + a.Value
		}
	}
	return ""
}

// readsHeader reports whether a format string has a request header in it that is not a pseudo-header.
func readsHeader(format string) bool {
	return strings.Count(format, "%REQ(") > strings.Count(format, "%REQ(:")
}

func fallbackHint(a *model.Action) string {
	switch {
	case a.Source == model.Expression:
		return "set skip_if_error, and add a rule for the shorter descriptor"
	case a.Source != model.Header && a.Source != model.QueryParameter:
		return "add a default_value"
	case a.Config.GetExtension() != nil:
		return "use an action that has skip_if_absent"
	}
	return "set skip_if_absent, and add a rule for the shorter descriptor"
}

// isGated reports whether an action reads a field of the body, or its has_ key, in a descriptor that has that key. Such
// a descriptor is meant to be dropped when the body lacks the field.
func isGated(d *model.Descriptor, a *model.Action) bool {
	fromReader := func(a *model.Action) bool {
		return a.Source == model.DynamicMetadata && a.Name == bodyreader.Namespace && len(a.Path) == 1
	}
	if !fromReader(a) {
		return false
	}
	gate := bodyreader.GatePrefix + strings.TrimPrefix(a.Path[0], bodyreader.GatePrefix)
	return slices.ContainsFunc(d.Actions, func(other *model.Action) bool { return fromReader(other) && other.Path[0] == gate })
}

// hasFallbackFor reports whether the call has a descriptor that is sent when a header is absent.
func (v *visit) hasFallbackFor(header string) bool {
	if v.fallbacks == nil {
		v.fallbacks = map[string]bool{}
		for _, d := range v.call.Descriptors {
			for _, a := range d.Actions {
				addFallbacks(v.fallbacks, a.Config.GetHeaderValueMatch())
			}
		}
	}
	return v.fallbacks[header]
}

func addFallbacks(headers map[string]bool, action *routev3.RateLimit_Action_HeaderValueMatch) {
	expectsMatch := action.GetExpectMatch() == nil || action.GetExpectMatch().GetValue()
	for _, matcher := range action.GetHeaders() {
		presence, byPresence := matcher.GetHeaderMatchSpecifier().(*routev3.HeaderMatcher_PresentMatch)
		// Without the header, a matcher of its value fails even if it is inverted.
		matchesAbsent := false
		switch {
		case byPresence:
			matchesAbsent = presence.PresentMatch == matcher.GetInvertMatch()
		case matcher.GetHeaderMatchSpecifier() == nil, matcher.GetTreatMissingHeaderAsEmpty():
			matchesAbsent = matcher.GetInvertMatch()
		}
		if matchesAbsent == expectsMatch {
			headers[strings.ToLower(matcher.GetName())] = true
		}
	}
}

var addressHeaders = []string{"x-real-ip", "forwarded", "true-client-ip", "cf-connecting-ip", "x-client-ip"}

func (c *checker) checkChosenAddress(v *visit, a *model.Action) {
	manager := v.chain.Manager
	isList := a.Source == model.Header && a.Name == forwardedFor
	isAddress := isList || a.Source == model.Address || a.Config.GetRemoteAddressMatch() != nil
	// Without a manager this is an Istio proxy. A gateway uses the peer's address, and a sidecar does not.
	trustsList := manager != nil && !manager.GetUseRemoteAddress().GetValue() && len(manager.GetOriginalIpDetectionExtensions()) == 0
	switch {
	case isAddress && v.chain.Sidecar:
		c.warnf(a.At, CodeChosenAddress, "a sidecar takes the address from x-forwarded-for, which its caller chooses; limit by address at the gateway")
	case isAddress && trustsList:
		c.warnf(c.model.Positions.At(manager), CodeChosenAddress, "the client chooses its address, since Envoy takes it from x-forwarded-for; set use_remote_address: true")
	case isList && manager.GetSkipXffAppend():
		c.warnf(a.At, CodeChosenAddress, "the client chooses its address, since Envoy adds nothing to x-forwarded-for; use the remote_address action")
	case isList && v.domain.KeyType(a.Key).Kind != descriptors.IP:
		c.warnf(a.At, CodeChosenAddress, "the client chooses the start of x-forwarded-for, and gets a new counter for each; add keys: {%s: ip} to the limits", a.Key)
	case a.Source == model.Header && slices.Contains(addressHeaders, a.Name):
		c.warnf(a.At, CodeChosenAddress, "the client chooses %s, unless a proxy in front always overwrites it; use the remote_address action", a.Name)
	}
}

// checkRawValue finds values that Envoy passes on as they were written, where the limit needs something else.
func (c *checker) checkRawValue(domain *descriptors.Domain, e model.Entry) {
	a := e.Action
	if a.Source == model.Header && a.Name == ":path" && domain.KeyType(a.Key).Kind != descriptors.Path {
		c.warnf(a.At, CodeRawPath, ":path has the query and the client's own spelling in it, and each is a new counter; add keys: {%s: path} to the limits", a.Key)
	}
	if e.LiteralFormat {
		c.warnf(a.At, CodeLiteralFormat, "Envoy sends this format string as it is, so all clients share it; set the runtime key %s to true", model.FormatFeature)
	}
}
