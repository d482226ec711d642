// Package descriptors holds the compiled tree of limits. Given a descriptor, it finds the rule that applies and
// the identity of the counter to charge. Given an HTTP request, it derives the descriptors that the tree's routes
// call for. It is pure, and knows nothing of files, Redis or clocks.
package descriptors

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"rls/internal/suggest"
)

// MaxDepth is the largest number of levels that a tree may have, and so the most entries that a
// descriptor needs to reach any rule.
const MaxDepth = 32

const (
	// AddressKey is the key under which Envoy sends the client's address.
	AddressKey = "remote_address"
	// ReleaseTokenKey starts a descriptor that gives hits back. Such a descriptor is never matched with the tree.
	ReleaseTokenKey = "release_token"
	// RequestKey starts a descriptor that holds the facts of a request. The tree's routes derive others from it.
	RequestKey = "rls_request"
	// AbsentAddressKey may end a descriptor, after the entries that reach its rule. Each client address then has a
	// counter of its own. That keeps clients who lack a value from using up one another's allowance.
	AbsentAddressKey = "rls_address"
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
		d.compileRouting()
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

// PickDomain returns the domain of that name. If the name is empty, it returns the only domain, or else the only
// one that has routes.
func (t *Tree) PickDomain(name string) (*Domain, error) {
	if name != "" {
		if t.byName[name] == nil {
			return nil, t.unknownDomain(name)
		}
		return t.byName[name], nil
	}
	candidates := t.Domains
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(d *Domain) bool { return !d.HasRoutes() })
	}
	if len(candidates) != 1 {
		return nil, fmt.Errorf("the limits have several domains, so name one%s", suggest.Hint("", t.domainNames()))
	}
	return candidates[0], nil
}

func (t *Tree) domainNames() []string { return slices.Sorted(maps.Keys(t.byName)) }

func (t *Tree) unknownDomain(name string) error {
	return fmt.Errorf("no file has the domain %s%s", suggest.Quote(name), suggest.Hint(name, t.domainNames()))
}

// Domain holds the limits for one value of a request's domain field.
type Domain struct {
	Name string
	// Root has no key. Its children match a descriptor's first entry.
	Root *Node

	// Version differs between domains that were loaded from different text.
	Version string

	keys       map[string]*Key
	bodyFields []bodyField
	// countsUnreadable has the keys of which some node names the value unreadable.
	countsUnreadable map[string]bool
	hasAttributes    bool
}

// NewDomain returns a domain with no rules.
func NewDomain(name string, at Position, settings *Settings) *Domain {
	d := &Domain{Name: name, keys: map[string]*Key{}, countsUnreadable: map[string]bool{}}
	d.Root = &Node{Domain: d, At: at, Settings: settings}
	d.DeclareKey(Key{Name: AddressKey, Type: DefaultIP, From: Source{Kind: FromAddress}})
	return d
}

// DeclareKey must be called before any node with that key is added, because nodes are indexed by their
// normalized values.
func (d *Domain) DeclareKey(key Key) {
	d.keys[key.Name] = &key
	if key.From.Kind == FromBody {
		d.addBodyField(&key)
	}
	if key.Name == AddressKey && key.Type.Kind == IP {
		client := KeyType{Kind: IP, TrustedHops: 1, IPv6Prefix: key.Type.IPv6Prefix}
		d.keys[AbsentAddressKey] = &Key{Name: AbsentAddressKey, Type: client}
	}
}

// Key returns what the domain declares about a key. That is the zero Key if it declares nothing.
func (d *Domain) Key(name string) *Key { return cmp.Or(d.keys[name], &undeclaredKey) }

// KeyType returns the type of a key, or the zero KeyType if it has none.
func (d *Domain) KeyType(key string) KeyType { return d.Key(key).Type }

// CountsUnreadable reports whether some node of a key names the value unreadable, and so counts what would be denied.
func (d *Domain) CountsUnreadable(key string) bool { return d.countsUnreadable[key] }

// KeysWithSource returns the names of the keys that take their values from requests, sorted.
func (d *Domain) KeysWithSource() []string {
	names := slices.Sorted(maps.Keys(d.keys))
	return slices.DeleteFunc(names, func(name string) bool { return !d.keys[name].HasSource() })
}

// Inputs returns the headers and claims that a proxy must send for the domain's keys, and the body if its routes
// read that. They are sorted. A key that no rule uses is among them, because its values can be banned.
func (d *Domain) Inputs() []Source {
	inputs := map[Source]bool{}
	for _, key := range d.keys {
		if input, needed := key.From.Input(); needed && input.Kind != FromBody {
			inputs[input] = true
		}
	}
	for n := range d.Root.Below {
		for _, key := range n.NeededKeys() {
			if input, needed := key.From.Input(); needed {
				inputs[input] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(inputs), func(a, b Source) int { return cmp.Compare(a.String(), b.String()) })
}
