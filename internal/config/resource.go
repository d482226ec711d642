package config

import (
	"cmp"
	"fmt"
	"strconv"

	rlsconfig "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"
	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

// LoadResources compiles xDS resources. Their fields have the same names as those of a limit file, so each
// resource is converted to the equivalent YAML and goes through the same checks.
func LoadResources(resources []*rlsconfig.RateLimitConfig, defaults descriptors.Settings) (*descriptors.Tree, Problems) {
	l := newLoader(defaults)
	size := 0
	for _, resource := range resources {
		source := &Source{Name: fmt.Sprintf("xDS resource %q", cmp.Or(resource.GetName(), resource.GetDomain()))}
		size += proto.Size(resource)
		if size > maxFileSize {
			l.errorAt(source.position(0, 0), "the snapshot is too large: the most is 32 MiB")
			break
		}
		// A resource's name has no equivalent in a limit file, so it is left out.
		unnamed := &rlsconfig.RateLimitConfig{Domain: resource.GetDomain(), Descriptors: resource.GetDescriptors()}
		l.source = source
		l.declareDomain(messageAsYAML(unnamed.ProtoReflect()))
	}
	return l.buildTree()
}

func messageAsYAML(m protoreflect.Message) *yaml.Node {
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
				item.Content = append(item.Content, messageAsYAML(value.List().Get(i).Message()))
			}
		case fd.Message() != nil:
			item = messageAsYAML(value.Message())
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
