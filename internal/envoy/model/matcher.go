package model

import (
	"slices"
	"strings"

	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"rls/internal/descriptors"
)

const skipFilterType = "envoy.extensions.filters.common.matcher.action.v3.SkipFilter"

// skipsOnlyBodiless reports whether all that a matcher does is to skip its filter for methods whose bodies rls never
// reads. It knows one form, which `rls envoy` writes: a list of matchers of :method.
func (b *builder) skipsOnlyBodiless(wrapper *matchingv3.ExtensionWithMatcher) bool {
	matchers := wrapper.GetXdsMatcher().GetMatcherList().GetMatchers()
	if len(matchers) == 0 || wrapper.GetXdsMatcher().GetOnNoMatch() != nil {
		return false
	}
	for _, matcher := range matchers {
		predicate := matcher.GetPredicate().GetSinglePredicate()
		input, _ := b.Unpack(predicate.GetInput().GetTypedConfig()).(*matcherv3.HttpRequestHeaderMatchInput)
		skips := matcher.GetOnMatch().GetAction().GetTypedConfig().MessageName() == skipFilterType
		if !skips || input.GetHeaderName() != ":method" {
			return false
		}
		methods := []string{predicate.GetValueMatch().GetExact()}
		if regex := predicate.GetValueMatch().GetSafeRegex(); regex != nil {
			methods = strings.Split(regex.GetRegex(), "|")
		}
		if slices.ContainsFunc(methods, descriptors.HasReadableBody) {
			return false
		}
	}
	return true
}
