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

// LoadResources compiles xDS resources. Their fields have the names of a limit file's, so each is
// turned into the YAML that says the same, and goes through the same checks.
func LoadResources(resources []*rlsconfig.RateLimitConfig, defaults descriptors.Settings) (*descriptors.Tree, Problems) {
	l := newLoader(defaults)
	size := 0
	for _, resource := range resources {
		source := &Source{Name: fmt.Sprintf("xDS resource %q", cmp.Or(resource.GetName(), resource.GetDomain()))}
		if size += proto.Size(resource); size > maxFileSize {
			l.errorAt(source.position(0, 0), "the snapshot is too large: the most is 32 MiB")
			break
		}
		unnamed := &rlsconfig.RateLimitConfig{Domain: resource.GetDomain(), Descriptors: resource.GetDescriptors()}
		l.declare(source, messageAsYAML(unnamed.ProtoReflect()))
	}
	return l.finish()
}

func messageAsYAML(m protoreflect.Message) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	switch message := m.Interface().(type) {
	case *structpb.Struct:
		_ = n.Encode(message.AsMap()) // fails only on types that a Struct cannot hold
		return n
	case *rlsconfig.RateLimitPolicy:
		if message.GetRequestsPerUnit() == 0 { // on the wire a 0 that was meant looks like one that was left out
			n.Content = append(n.Content, scalar("requests_per_unit"), scalar("0"))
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
			item = scalar(strconv.Itoa(int(value.Enum())))
			if known := fd.Enum().Values().ByNumber(value.Enum()); known != nil {
				item.Value = string(known.Name())
			}
		default:
			item = scalar(value.String())
		}
		n.Content = append(n.Content, scalar(string(fd.Name())), item)
	}
	return n
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}
