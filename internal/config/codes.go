package config

// Code names a kind of warning.
type Code string

// The codes of the warnings about limit files.
const (
	CodeEmptyValue       Code = "empty-value"
	CodeIgnoredField     Code = "ignored-field"
	CodeMissingCount     Code = "missing-count"
	CodeForgeablePenalty Code = "forgeable-penalty"
	CodeOctalNumber      Code = "octal-number"
	CodeReadsEveryBody   Code = "reads-every-body"
	CodeRepeatedField    Code = "repeated-field"
	CodeShadowedRule     Code = "shadowed-rule"
	CodeSpecialSpace     Code = "special-space"
	CodeUnmatchableValue Code = "unmatchable-value"
	CodeUnusedReplaces   Code = "unused-replaces"
)

// Codes lists the codes of the warnings about limit files.
var Codes = []Code{
	CodeEmptyValue, CodeForgeablePenalty, CodeIgnoredField, CodeMissingCount, CodeOctalNumber, CodeReadsEveryBody, CodeRepeatedField,
	CodeShadowedRule, CodeSpecialSpace, CodeUnmatchableValue, CodeUnusedReplaces,
}
