package model

import (
	"regexp"
	"slices"
	"strings"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"rls/internal/envoy/facts"
)

// readerHeaders are the headers by which the body reader picks the fields and decodes the body.
var readerHeaders = []string{":method", ":authority", ":path", "content-type", "content-encoding"}

// writesReport says whether a body reader, whose answers Envoy waits for and keeps, writes its report for a domain.
func (p processor) writesReport(domain string) writing {
	asksForBody := p.own.GetAllowModeOverride() && allowsBuffering(p.own.GetAllowedOverrideModes())
	bodyMode := p.mode.GetRequestBodyMode()
	switch {
	case p.domain != domain:
		return neverBecause("the body reader %q does not follow the routes of the domain %q, which its gRPC metadata %s must name", p.name, domain, facts.DomainMetadata)
	case bodyMode != extprocv3.ProcessingMode_NONE && bodyMode != extprocv3.ProcessingMode_BUFFERED:
		return neverBecause("the body reader %q does not get the whole body first, as it has request_body_mode: %s", p.name, bodyMode)
	case bodyMode == extprocv3.ProcessingMode_NONE && !asksForBody:
		return neverBecause("the body reader %q cannot ask for a body, which needs allow_mode_override: true and BUFFERED among any allowed_override_modes", p.name)
	}
	for _, header := range readerHeaders {
		if !forwards(p.own.GetForwardRules(), header) {
			return neverBecause("the forward_rules of the body reader %q keep the header %s from it", p.name, header)
		}
	}
	return writing{presence: Sometimes}
}

func allowsBuffering(modes []*extprocv3.ProcessingMode) bool {
	return len(modes) == 0 || slices.ContainsFunc(modes, func(mode *extprocv3.ProcessingMode) bool {
		return mode.GetRequestBodyMode() == extprocv3.ProcessingMode_BUFFERED
	})
}

// forwards reports whether ext_proc shows a header to its processor.
func forwards(rules *extprocv3.HeaderForwardingRules, header string) bool {
	isListed := func(list *matcherv3.ListStringMatcher) bool {
		return slices.ContainsFunc(list.GetPatterns(), func(pattern *matcherv3.StringMatcher) bool { return matchesName(pattern, header) })
	}
	allowed := rules.GetAllowedHeaders() == nil || isListed(rules.GetAllowedHeaders())
	return allowed && !isListed(rules.GetDisallowedHeaders())
}

// matchesName reports whether a pattern matches a header's name, which is in lower case.
func matchesName(pattern *matcherv3.StringMatcher, name string) bool {
	fold := func(text string) string {
		if pattern.GetIgnoreCase() {
			return strings.ToLower(text)
		}
		return text
	}
	switch kind := pattern.GetMatchPattern().(type) {
	case *matcherv3.StringMatcher_Exact:
		return name == fold(kind.Exact)
	case *matcherv3.StringMatcher_Prefix:
		return strings.HasPrefix(name, fold(kind.Prefix))
	case *matcherv3.StringMatcher_Suffix:
		return strings.HasSuffix(name, fold(kind.Suffix))
	case *matcherv3.StringMatcher_Contains:
		return strings.Contains(name, fold(kind.Contains))
	case *matcherv3.StringMatcher_SafeRegex:
		matches, _ := regexp.MatchString("^(?:"+kind.SafeRegex.GetRegex()+")$", name) // A bad expression matches nothing.
		return matches
	}
	return false
}
