package check

import (
	"cmp"
	"strings"

	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"rls/internal/envoy/model"
)

// checkPathSpellings finds ways to spell a path that miss a route with limits of its own.
func (c *checker) checkPathSpellings(chain *model.Chain, route *model.Route) {
	match := route.Config.GetMatch()
	regex := match.GetSafeRegex().GetRegex()
	path := cmp.Or(match.GetPath(), match.GetPrefix(), match.GetPathSeparatedPrefix(), regex)
	if path == "" || match.GetPrefix() == "/" {
		return
	}
	positions := c.model.Positions
	if chain.Manager != nil {
		c.checkNormalization(chain.Manager)
		if !route.Table.GetIgnorePathParametersInPathMatching() {
			c.warnf(positions.At(route.Table), CodePathParameters, "/a;x misses the limited route /a; set ignore_path_parameters_in_path_matching: true")
		}
	}

	ignoresCase := match.GetCaseSensitive() != nil && !match.GetCaseSensitive().GetValue()
	switch {
	case strings.ToLower(path) == strings.ToUpper(path):
		// The path has no letters.
	case regex != "" && !strings.Contains(regex, "(?i"):
		c.warnf(positions.At(match), CodePathCase, "the path in upper case misses this limited route; start the expression with (?i)")
	case regex == "" && !ignoresCase:
		c.warnf(positions.At(match), CodePathCase, "the path in upper case misses this limited route; set case_sensitive: false")
	}
	if match.GetPath() != "" && match.GetPath() != "/" {
		c.warnf(positions.At(match), CodePathTrailingSlash, "the path with a / at its end misses this limited route; match with path_separated_prefix")
	}
}

func (c *checker) checkNormalization(manager *hcmv3.HttpConnectionManager) {
	var missing []string
	if !manager.GetNormalizePath().GetValue() {
		missing = append(missing, "normalize_path: true")
	}
	if !manager.GetMergeSlashes() {
		missing = append(missing, "merge_slashes: true")
	}
	switch manager.GetPathWithEscapedSlashesAction() {
	case hcmv3.HttpConnectionManager_IMPLEMENTATION_SPECIFIC_DEFAULT, hcmv3.HttpConnectionManager_KEEP_UNCHANGED:
		missing = append(missing, "path_with_escaped_slashes_action: REJECT_REQUEST")
	}
	if missing != nil {
		c.warnf(c.model.Positions.At(manager), CodePathNormalization,
			"paths are not normalised, so /x/../a, //a or /a%%2Fb misses a limited route; set %s", strings.Join(missing, ", "))
	}
}
