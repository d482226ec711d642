package config

import (
	"bytes"
	"regexp"

	"gopkg.in/yaml.v3"
)

func isManifest(doc *yaml.Node) bool {
	return child(doc, "apiVersion") != nil && child(doc, "kind") != nil
}

func child(mapping *yaml.Node, name string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	return nil
}

var limitFileField = regexp.MustCompile(`(?m)(^|[{,]\s*)"?(domain|descriptors)"? *:`)

// UnpackConfigMaps replaces each Kubernetes manifest by the limit files in its ConfigMaps, which
// keep their lines and columns. Other sources, and manifests that hold no limit file, stay as they are.
func UnpackConfigMaps(sources []Source) []Source {
	var unpacked []Source
	for _, source := range sources {
		var inside []Source
		if bytes.Contains(source.Data, []byte("ConfigMap")) {
			docs, _ := source.documents(new(report))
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

func (s *Source) limitFilesIn(doc *yaml.Node) (files []Source) {
	data := child(doc, "data")
	if !isManifest(doc) || child(doc, "kind").Value != "ConfigMap" || data == nil {
		return nil
	}
	for i := 0; i+1 < len(data.Content); i += 2 {
		name, text := data.Content[i].Value, data.Content[i+1]
		if ignored(name) || !limitFileField.MatchString(text.Value) {
			continue
		}
		file := Source{Name: s.Name + "[" + name + "]", Data: []byte(text.Value)}
		if text.Style == yaml.LiteralStyle {
			file.Name, file.lineOffset, file.columnOffset = s.Name, text.Line, s.indentAfter(text.Line)
		}
		files = append(files, file)
	}
	return files
}

// indentAfter returns the indent of the first line after the given one that is not blank.
func (s *Source) indentAfter(line int) int {
	for text := range bytes.Lines(s.Data) {
		if line--; line < 0 && len(bytes.TrimSpace(text)) > 0 {
			return len(text) - len(bytes.TrimLeft(text, " "))
		}
	}
	return 0
}
