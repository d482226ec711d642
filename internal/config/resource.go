package config

import (
	"fmt"
	"strconv"

	rlsconfig "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"
	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

// loadResources compiles xDS resources. Their fields have the same names as those of a limit file, so each
// resource is converted to the equivalent YAML and goes through the same checks.
func loadResources(resources []*rlsconfig.RateLimitConfig, defaults Defaults) (*descriptors.Tree, Problems) {
	l := newLoader(defaults)
	l.fromXDS = true
	for _, resource := range resources {
		l.source = &Source{Name: fmt.Sprintf("xDS resource %q", resourceName(resource))}
		// A resource's name has no equivalent in a limit file, so it is left out.
		unnamed := &rlsconfig.RateLimitConfig{Domain: resource.GetDomain(), Descriptors: resource.GetDescriptors()}
		l.declareDomain(l.messageAsYAML(unnamed.ProtoReflect()))
	}
	return l.buildTree()
}

func (l *loader) messageAsYAML(m protoreflect.Message) *yaml.Node {
	if len(m.GetUnknown()) > 0 {
		l.warnAt(l.source.position(0, 0), CodeIgnoredField, "a %s has a field that is newer than this rls, and it is ignored", m.Descriptor().Name())
	}
	n := &yaml.Node{Kind: yaml.MappingNode}
	switch message := m.Interface().(type) {
	case *structpb.Struct:
		_ = n.Encode(message.AsMap()) // Encode fails only on types that a Struct cannot hold.
		return n
	case *rlsconfig.RateLimitPolicy:
		// Protobuf cannot tell an intended 0 from an absent field. Writing the 0 out avoids the warning
		// that requests_per_unit is missing.
		if message.GetRequestsPerUnit() == 0 {
			n.Content = append(n.Content, stringNode("requests_per_unit"), stringNode("0"))
		}
	}
	for fd, value := range m.Range {
		item := &yaml.Node{Kind: yaml.SequenceNode}
		switch {
		case fd.IsList():
			for i := range value.List().Len() {
				item.Content = append(item.Content, l.messageAsYAML(value.List().Get(i).Message()))
			}
		case fd.Message() != nil:
			item = l.messageAsYAML(value.Message())
		case fd.Enum() != nil:
			item = stringNode(strconv.Itoa(int(value.Enum())))
			if known := fd.Enum().Values().ByNumber(value.Enum()); known != nil {
				item.Value = string(known.Name())
			}
		default:
			item = stringNode(value.String())
		}
		n.Content = append(n.Content, stringNode(string(fd.Name())), item)
	}
	return n
}

func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}
