package check

import (
	"slices"
	"strings"

	"rls/internal/bodyreader"
	"rls/internal/config"
	"rls/internal/descriptors"
)

func (c *checker) failingOpen(f filter) {
	if !f.Get("failure_mode_deny").Is(true) {
		c.warnf(f.Value, "the filter fails open: no limit holds while rls is down or slow; set failure_mode_deny: true")
	}
	for _, reader := range c.readers {
		namespaces := reader.Get("metadata_options", "receiving_namespaces", "untyped").Parts()
		isOurs := slices.ContainsFunc(namespaces, func(v *config.Value) bool { return v.Text() == bodyreader.Namespace })
		if allow := reader.Get("failure_mode_allow"); isOurs && allow.Is(true) {
			c.warnf(allow, "the body reader fails open: a request that it did not read is not counted; remove failure_mode_allow")
		}
	}
}

// absentInputs finds what a client can leave out, so that the descriptor is not sent or reaches no rule.
func (c *checker) absentInputs(domain *descriptors.Domain, d descriptor, siblings []descriptor) {
	for i, a := range d.actions {
		covered := slices.ContainsFunc(d.actions, func(other action) bool { return other.gate == a.input }) ||
			a.header != "" && slices.ContainsFunc(siblings, func(other descriptor) bool { return other.catchesAbsent(a.header) })
		switch {
		case a.input == "":
		case a.optional:
			if len(c.reach(domain, d.form(i))) == 0 {
				c.warnf(a.at, "a client that leaves out %s sends %s one entry short, which reaches no rule; add a rule at that depth", a.input, d)
			}
		case covered || a.header == "x-forwarded-for": // chosenAddress speaks of that
		case a.at.Get("metadata") != nil:
			c.warnf(a.at, "a client that leaves out %s is not counted, since Envoy drops %s; add a default_value", a.input, d)
		default:
			c.warnf(a.at, "a client that leaves out %s is not counted, since Envoy drops %s; set skip_if_absent, and add a rule for the shorter descriptor", a.input, d)
		}
	}
}

var addressHeaders = []string{"x-real-ip", "forwarded", "true-client-ip", "cf-connecting-ip", "x-client-ip"}

func (c *checker) chosenAddress(domain *descriptors.Domain, d descriptor, f filter) {
	// An Istio gateway uses the peer's address, and a sidecar does not.
	usesPeer := f.manager.Get("use_remote_address").Is(true) || f.manager == nil && !f.sidecar
	for _, a := range d.actions {
		switch isList := a.header == "x-forwarded-for"; {
		case (a.address || isList) && f.sidecar:
			c.warnf(a.at, "a sidecar takes the address from x-forwarded-for, which its caller chooses; limit by address at the gateway")
		case (a.address || isList) && !usesPeer && f.manager.Get("original_ip_detection_extensions") == nil:
			c.warnf(f.manager, "the client chooses its address, since Envoy takes it from x-forwarded-for; set use_remote_address: true")
		case isList && f.manager.Get("skip_xff_append").Is(true):
			c.warnf(a.at, "the client chooses its address, since Envoy adds nothing to x-forwarded-for; use the remote_address action")
		case isList && domain.KeyType(a.Key).Kind != descriptors.IP:
			c.warnf(a.at, "the client chooses the start of x-forwarded-for, and gets a new counter for each; add keys: {%s: ip} to the limits", a.Key)
		case slices.Contains(addressHeaders, a.header):
			c.warnf(a.at, "the client chooses %s, unless a proxy in front always overwrites it; use the remote_address action", a.header)
		}
	}
}

// pathSpellings finds ways to spell a path that miss a limited route, or get a fresh counter.
func (c *checker) pathSpellings(domain *descriptors.Domain, d descriptor, l list, f filter) {
	for _, a := range d.actions {
		if a.header == ":path" && domain.KeyType(a.Key).Kind != descriptors.Path {
			c.warnf(a.at, ":path has the query and the client's own spelling in it, and each is a new counter; add keys: {%s: path} to the limits", a.Key)
		}
	}
	match := l.route.Get("match")
	if match == nil || match.Get("prefix").Text() == "/" {
		return
	}

	if f.manager != nil {
		var missing []string
		for _, setting := range []string{"normalize_path", "merge_slashes"} {
			if !f.manager.Get(setting).Is(true) {
				missing = append(missing, setting+": true")
			}
		}
		if action := f.manager.Get("path_with_escaped_slashes_action").Text(); action != "REJECT_REQUEST" && !strings.HasPrefix(action, "UNESCAPE_") {
			missing = append(missing, "path_with_escaped_slashes_action: REJECT_REQUEST")
		}
		if missing != nil {
			c.warnf(f.manager, "paths are not normalised, so /x/../a, //a or /a%%2Fb misses a limited route; set %s", strings.Join(missing, ", "))
		}
	}
	if l.routeConfig != nil && !l.routeConfig.Get("ignore_path_parameters_in_path_matching").Is(true) {
		c.warnf(l.routeConfig, "/a;x misses the limited route /a; set ignore_path_parameters_in_path_matching: true")
	}
	switch regex := match.Get("safe_regex", "regex"); {
	case regex != nil && !strings.Contains(regex.Text(), "(?i"):
		c.warnf(match, "the path in upper case misses this limited route; start the expression with (?i)")
	case regex == nil && !match.Get("case_sensitive").Is(false):
		c.warnf(match, "the path in upper case misses this limited route; set case_sensitive: false")
	}
	if match.Get("path") != nil {
		c.warnf(match, "the path with a / at its end misses this limited route; match with path_separated_prefix")
	}
}
