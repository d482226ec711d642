// Package descriptors holds the compiled tree of limits. Given a descriptor, it finds the rule that applies and
// the identity of the counter to charge. It is pure, and knows nothing of files, Redis or clocks.
package descriptors

import (
	"fmt"
)

// MaxDepth is the largest number of levels that a tree may have, and so the most entries that a
// descriptor needs to reach any rule.
const MaxDepth = 32

const (
	// AddressKey is the key under which Envoy sends the client's address.
	AddressKey = "remote_address"
	// ReleaseTokenKey starts a descriptor that gives hits back. Such a descriptor is never matched with the tree.
	ReleaseTokenKey = "release_token"
)

// Entry is one level of a descriptor. Its key and value may hold any bytes, not only UTF-8.
type Entry struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Position is a location in a limit file. Line is 0 if the source has no lines, as with xDS.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Tree holds all the limits in force. It is immutable, so any number of goroutines may read it.
type Tree struct {
	Domains []*Domain
	// Rules are the nodes that have a limit or are exempt, in file order.
	Rules []*Node
	// Pending names the domains whose limits were refused when the service first received them, and have not
	// been loaded since.
	Pending map[string]bool

	byName map[string]*Domain
}

// NewTree builds a tree and numbers its rules. The caller must not change the domains afterwards.
func NewTree(domains []*Domain) *Tree {
	t := &Tree{Domains: domains, byName: make(map[string]*Domain, len(domains))}
	for _, d := range domains {
		t.byName[d.Name] = d
		for n := range d.Root.Below {
			if n.IsRule() {
				n.Index = len(t.Rules)
				n.path = n.Path()
				t.Rules = append(t.Rules, n)
			}
		}
	}
	return t
}

// Domain returns the domain of that name, or nil if no file declares it.
func (t *Tree) Domain(name string) *Domain { return t.byName[name] }

// Domain holds the limits for one value of a request's domain field.
type Domain struct {
	Name string
	// Root has no key. Its children match a descriptor's first entry.
	Root *Node

	keys map[string]KeyType
}

// NewDomain returns a domain with no rules.
func NewDomain(name string, at Position, settings *Settings) *Domain {
	d := &Domain{Name: name, keys: map[string]KeyType{AddressKey: DefaultIP}}
	d.Root = &Node{Domain: d, At: at, Settings: settings}
	return d
}

// SetKeyType declares the type of a key. It must be called before any node with that key is added, because nodes
// are indexed by their normalized values.
func (d *Domain) SetKeyType(key string, t KeyType) { d.keys[key] = t }

// KeyType returns the type of a key, or the zero KeyType if it has none.
func (d *Domain) KeyType(key string) KeyType { return d.keys[key] }
