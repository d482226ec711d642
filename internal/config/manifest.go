package config

import (
	"bytes"
	"regexp"

	"gopkg.in/yaml.v3"
)

// isManifest reports whether a document is a Kubernetes manifest.
func isManifest(doc *yaml.Node) bool {
	return fieldValue(doc, "apiVersion") != nil && fieldValue(doc, "kind") != nil
}

// fieldValue returns the value of a field of a mapping, or nil. It does not follow aliases or merge keys.
func fieldValue(mapping *yaml.Node, name string) *yaml.Node {
	if mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// limitFileField tells a limit file, in YAML or JSON, from a ConfigMap's other entries.
var limitFileField = regexp.MustCompile(`(?m)(^|[{,]\s*)"?(domain|descriptors)"? *:`)

// UnpackConfigMaps replaces each Kubernetes manifest with the limit files in its ConfigMaps. Problems in those
// files are reported at their lines and columns in the manifest. Other sources, and manifests that hold no limit
// file, are returned unchanged.
func UnpackConfigMaps(sources []Source) []Source {
	var unpacked []Source
	for _, source := range sources {
		var inside []Source
		if bytes.Contains(source.Data, []byte("ConfigMap")) {
			docs, _ := source.parse(new(report))
			for _, doc := range docs {
				inside = append(inside, source.limitFilesIn(doc)...)
			}
		}
		if inside == nil {
			inside = []Source{source}
		}
		unpacked = append(unpacked, inside...)
	}
	return unpacked
}

// limitFilesIn returns the limit files in a document, if it is a ConfigMap.
func (s *Source) limitFilesIn(doc *yaml.Node) (files []Source) {
	data := fieldValue(doc, "data")
	if !isManifest(doc) || fieldValue(doc, "kind").Value != "ConfigMap" || data == nil {
		return nil
	}
	for i := 0; i+1 < len(data.Content); i += 2 {
		name := data.Content[i].Value
		text := data.Content[i+1]
		if isIgnored(name) || !limitFileField.MatchString(text.Value) {
			continue
		}
		file := Source{Name: s.Name + "[" + name + "]", Data: []byte(text.Value)}
		if text.Style == yaml.LiteralStyle {
			// Only a literal block (|) keeps its layout, so only its positions map back to the manifest.
			file.Name = s.Name
			file.lineOffset = text.Line
			file.columnOffset = s.indentAfter(text.Line)
		}
		files = append(files, file)
	}
	return files
}

// indentAfter returns the indent of the first non-blank line after the given line.
func (s *Source) indentAfter(line int) int {
	current := 0
	for text := range bytes.Lines(s.Data) {
		current++
		if current > line && len(bytes.TrimSpace(text)) > 0 {
			return len(text) - len(bytes.TrimLeft(text, " "))
		}
	}
	return 0
}
