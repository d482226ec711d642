package generate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"rls/internal/bodyreader"
	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
	"rls/internal/service"
)

// The namespaces of dynamic metadata that Envoy's filters write to.
const (
	jwtNamespace   = "envoy.filters.http.jwt_authn"
	limitNamespace = "envoy.filters.http.ratelimit"
)

// severalTokens is true unless Authorization is one word, or a scheme and one word. Envoy joins repeated headers
// with a comma, and a byte that is not UTF-8 matches nothing here.
const severalTokens = `!request.headers['authorization'].matches('^[^[:space:],]*( +[^[:space:],]+)?$')`

// action is an item of a descriptor's actions.
type action struct {
	// Comment goes on the line above, if it is not empty.
	Comment string
	YAML    string
}

func (a action) withComment(comment string) action {
	a.Comment = comment
	return a
}

// factActions returns the actions of the descriptor that package facts defines. Envoy drops a whole descriptor if one
// action has no value, and then asks nothing, so every action that a client can leave without one is optional.
func factActions(inputs []descriptors.Source, payload string) []action {
	actions := []action{
		constantAction(facts.InputsKey, facts.FormatInputs(inputs)),
		headerAction(facts.MethodKey, ":method"),
		headerAction(facts.HostKey, ":authority"),
		headerAction(facts.PathKey, ":path"),
		{YAML: "remote_address: {}"},
	}
	for _, input := range inputs {
		switch input.Kind {
		case descriptors.FromBody:
			actions = append(actions, optionalMetadataAction(facts.BodyKey, bodyreader.Namespace, facts.ReportKey))
		case descriptors.FromHeader:
			actions = append(actions, headerActions(input.Name)...)
		case descriptors.FromClaim:
			actions = append(actions, claimActions(input, payload)...)
		}
	}
	if slices.ContainsFunc(inputs, func(input descriptors.Source) bool { return input.Kind == descriptors.FromClaim }) {
		guard := expressionAction(facts.SeveralTokensKey, severalTokens)
		actions = append(actions, guard.withComment("With a second token, the application might read another one than Envoy did."))
	}
	return actions
}

func headerActions(name string) []action {
	first := headerAction(facts.HeaderPrefix+name, name)
	all := expressionAction(facts.AllHeadersPrefix+name, "request.headers"+celIndex(name))
	return []action{first.withComment("A header's first value, and then all its values."), all}
}

// claimActions needs two actions, because a metadata action reads only text, and an expression prints a large number
// with an exponent unless it is made an int. Anything but a whole number makes it fail, or yield an empty value.
func claimActions(claim descriptors.Source, payload string) []action {
	key := facts.ClaimPrefix + claim.Name
	path := append([]string{payload}, claim.ClaimPath()...)
	asText := optionalMetadataAction(key, jwtNamespace, path...)
	value := "metadata.filter_metadata" + celIndex(jwtNamespace) + celIndex(path...)
	asNumber := expressionAction(key, fmt.Sprintf("%[1]s\n== double(int(%[1]s))\n? int(%[1]s) : ''", value))
	return []action{asText.withComment("A verified claim, as text or else as a whole number."), asNumber}
}

// releaseActions returns the actions of the release descriptor. Without a token the first one drops it, so most
// requests cost neither an expression nor a second call.
func releaseActions() []action {
	token := fmt.Sprintf("metadata: {descriptor_key: %s, metadata_key: %s}", service.ReleaseTokenKey, metadataKey(limitNamespace, facts.TokenKey))
	return []action{
		{YAML: token},
		expressionAction(service.ReleaseStatusKey, "response.code"),
		expressionAction(service.ReleaseDetailsKey, "response.code_details"),
	}
}

func constantAction(key, value string) action {
	if strings.Contains(value, "%") {
		// Whether generic_key reads this as a format string depends on a runtime flag.
		return expressionAction(key, strconv.Quote(value))
	}
	return action{YAML: fmt.Sprintf("generic_key: {descriptor_key: %s, descriptor_value: %s}", quote(key), quote(value))}
}

func headerAction(key, header string) action {
	return action{YAML: fmt.Sprintf("request_headers: {descriptor_key: %s, header_name: %s, skip_if_absent: true}", quote(key), quote(header))}
}

func optionalMetadataAction(key, namespace string, path ...string) action {
	return action{YAML: fmt.Sprintf("metadata: {descriptor_key: %s, metadata_key: %s, skip_if_absent: true}", quote(key), metadataKey(namespace, path...))}
}

func metadataKey(namespace string, path ...string) string {
	segments := make([]string, len(path))
	for i, name := range path {
		segments[i] = "{key: " + quote(name) + "}"
	}
	return fmt.Sprintf("{key: %s, path: [%s]}", quote(namespace), strings.Join(segments, ", "))
}

// expressionAction returns an action that evaluates CEL. A line break in the expression only folds the YAML.
func expressionAction(key, expression string) action {
	const layout = `extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
  descriptor_key: %s, skip_if_error: true, text: %s}}`
	return action{YAML: fmt.Sprintf(layout, quote(key), quoteFolded(expression))}
}

// celIndex returns CEL that looks up each name in turn, as in ['a']['b'].
func celIndex(names ...string) string {
	var index strings.Builder
	for _, name := range names {
		// CEL has the same escapes as Go. Single quotes need none in the YAML string around them.
		index.WriteString("['" + strings.ReplaceAll(escape(name), "'", `\'`) + "']")
	}
	return index.String()
}
