package descriptors

import (
	"slices"
	"strings"

	"rls/internal/payload"
)

// MaxBodyFields is the most body fields that the keys of one domain may read.
const MaxBodyFields = 64

// fieldSet has a bit for each item of Domain.bodyFields.
type fieldSet uint64

// bodyField is a field that a key reads, with the type of the first such key.
type bodyField struct {
	payload.Field
	keyType KeyType
}

// Field returns the field of a body or a query from which a key of this type takes its value.
func (t KeyType) Field(name string) payload.Field {
	return payload.Field{Name: name, Normalize: t.Normalize, TextOnly: t.Kind == Email}
}

// addBodyField notes the body field that a key reads. If keys of different types read one field, its occurrences
// are compared as plain text.
func (d *Domain) addBodyField(key *Key) {
	field := key.Type.Field(key.From.Name)
	i := d.bodyFieldIndex(field.Name)
	if i < 0 {
		d.bodyFields = append(d.bodyFields, bodyField{Field: field, keyType: key.Type})
	} else if existing := &d.bodyFields[i]; existing.keyType != key.Type {
		existing.Normalize = nil
		existing.TextOnly = existing.TextOnly || field.TextOnly
	}
}

func (d *Domain) bodyFieldIndex(name string) int {
	return slices.IndexFunc(d.bodyFields, func(field bodyField) bool { return field.Name == name })
}

// BodyFieldCount returns the number of body fields that the domain's keys read.
func (d *Domain) BodyFieldCount() int { return len(d.bodyFields) }

func (d *Domain) bodyFieldsOf(keys ...*Key) (fields fieldSet) {
	for _, key := range keys {
		if key.From.Kind == FromBody {
			fields |= 1 << d.bodyFieldIndex(key.From.Name)
		}
	}
	return fields
}

// BodyFieldsFor returns the body fields that the rules may need for a request, from its method, host and target
// alone. It has every field that Derive can ask for, and is empty where no rule needs the body.
func (d *Domain) BodyFieldsFor(method, host, target string) []payload.Field {
	method = strings.ToUpper(method)
	path, _, _ := strings.Cut(target, "?")
	ambiguities := ambiguitiesOf(path)
	if !d.HasRoutes() || d.Root.routing.bodyFields == 0 || !HasReadableBody(method) || ambiguities.isTooAmbiguous() {
		return nil
	}
	plan := bodyPlan{domain: d, line: requestLine{method: method, host: NormalizeHost(host)}}
	for r := range ambiguities.combinations() {
		plan.line.segments = r.appendSegments(plan.line.segments[:0], path)
		plan.addChildren(d.Root)
	}
	var fields []payload.Field
	for i, field := range d.bodyFields {
		if plan.fields&(1<<i) != 0 {
			fields = append(fields, field.Field)
		}
	}
	return fields
}

// bodyPlan follows the routes as walk does, but knows none of the request's values. So it enters every node that
// a value could select.
type bodyPlan struct {
	domain *Domain
	line   requestLine
	fields fieldSet
}

func (p *bodyPlan) lacksAnyOf(fields fieldSet) bool { return fields&^p.fields != 0 }

func (p *bodyPlan) addChildren(n *Node) {
	if !p.lacksAnyOf(n.routing.bodyFields) {
		return
	}
	var won []*branch
	for _, c := range n.routing.index.appendMatches(nil, &p.line) {
		if slices.Contains(won, c.branch) {
			continue
		}
		p.addNodes(c.branch, c.entrances)
		if c.alwaysWins() {
			won = append(won, c.branch)
		}
	}
	for _, b := range n.routing.unconditional {
		p.addNodes(b, b.routing.followers)
	}
}

func (p *bodyPlan) addNodes(b *branch, entrances []entrance) {
	p.fields |= p.domain.bodyFieldsOf(b.key)
	for _, e := range entrances {
		if !p.lacksAnyOf(b.routing.bodyFields) {
			return
		}
		for _, route := range e.routes {
			p.fields |= p.domain.bodyFieldsOf(route.If...)
		}
		p.addChildren(e.node)
	}
}

// alwaysWins reports whether every request that matches the candidate reaches an enforced rule through it.
func (c *candidate) alwaysWins() bool {
	if c.branch.key.HasSource() {
		return false
	}
	child := c.entrances[0].node
	return slices.ContainsFunc(c.entrances[0].routes, func(route *Route) bool {
		for n := route.Node; n != child; n = n.Parent {
			if n.key.HasSource() {
				return false
			}
		}
		return len(route.If) == 0 && route.Node.routing.alwaysApplies
	})
}
