package clients

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// maxTextLength bounds a note, and the name and the value of a part.
const maxTextLength = 500

// Checker holds changes against the limits, so that a mistake is refused instead of having no effect. It is not safe
// for concurrent use. Use one for many changes, because it first reads the whole domain.
type Checker struct {
	tree     *descriptors.Tree
	catalogs map[*descriptors.Domain]map[string]*catalog
}

// catalog is what the records of one key can refer to.
type catalog struct {
	// attributes has a parent of each attribute's nodes, by the attribute's name.
	attributes map[string]map[*descriptors.Node]bool
	limits     map[string]bool
	hasFixed   bool
}

// NewChecker returns a Checker for the limits in a tree.
func NewChecker(tree *descriptors.Tree) *Checker {
	return &Checker{tree: tree, catalogs: map[*descriptors.Domain]map[string]*catalog{}}
}

// Client returns the client that an operator means by a domain, a key and a value.
func (c *Checker) Client(domainName, key, value string) (Client, error) {
	if domainName == "" {
		return Client{}, errors.New("the domain is empty")
	}
	domain, err := c.tree.PickDomain(domainName)
	if err != nil {
		return Client{}, err
	}
	catalogs := c.catalogsOf(domain)
	switch {
	case domain.Key(key).IsAttribute():
		return Client{}, fmt.Errorf("%s is an attribute, and names no client", suggest.Quote(key))
	case catalogs[key] == nil:
		return Client{}, fmt.Errorf("the domain %s has no key %s%s", domain.Name, suggest.Quote(key), suggest.Hint(key, slices.Sorted(maps.Keys(catalogs))))
	case !isPlainText(domain.Name) || !isPlainText(key):
		return Client{}, errors.New("a domain or a key with a control character in its name cannot have records")
	}
	value, err = domain.KeyType(key).ParseClient(value)
	if err != nil {
		return Client{}, fmt.Errorf("%s: %w", key, err)
	}
	return Client{Domain: domain.Name, Key: key, Value: value}, nil
}

// Check returns an error if a change is malformed, or sets a part that would have no effect. Its client must be a
// result of [Checker.Client]. A removal may name an attribute or a limit that the limits no longer have.
func (c *Checker) Check(change Change) error {
	part := change.Part
	if err := checkForm(part); err != nil || change.Remove {
		return err
	}
	if err := checkValue(part); err != nil {
		return err
	}
	client := change.Client
	known := c.catalogsOf(c.tree.Domain(client.Domain))[client.Key]
	switch {
	case part.Kind == Attribute:
		return known.checkAttribute(client.Key, part)
	case part.Kind == Override && !known.limits[part.Name]:
		return fmt.Errorf("no limit for the key %s has the name %s%s", client.Key, suggest.Quote(part.Name), hint(part.Name, known.limits))
	case part.Kind == Anchor && !known.hasFixed:
		return fmt.Errorf("an anchor moves fixed windows, and no limit for the key %s has algorithm: fixed", client.Key)
	}
	return nil
}

// CheckStorable returns an error if a part cannot be stored for a client, whatever the limits are.
func CheckStorable(client Client, part Part) error {
	for _, text := range []string{client.Domain, client.Key, client.Value} {
		if text == "" || !isPlainText(text) {
			return fmt.Errorf("a domain, a key or a value is one line of UTF-8 text, with no tabs and from 1 to %d bytes", maxTextLength)
		}
	}
	if err := checkForm(part); err != nil {
		return err
	}
	return checkValue(part)
}

func checkValue(part Part) error {
	switch part.Kind {
	case Attribute:
		if part.Value == "" {
			return fmt.Errorf("the attribute %s needs a value", suggest.Quote(part.Name))
		}
	case Override:
		return checkNumber(part, descriptors.MaxCount)
	case Anchor:
		if anchor, err := time.Parse(time.RFC3339, part.Value); err != nil || anchor.Year() < 1971 || anchor.Year() > 2200 {
			return fmt.Errorf("an anchor is a time with its offset, as in 2027-01-17T00:00:00+09:00, and not %s", suggest.Quote(part.Value))
		}
	case Penalty:
		if part.Expires.IsZero() {
			return errors.New("a penalty needs an expiry")
		}
		return checkNumber(part, 1<<31-1)
	case Exempt, Ban:
		if part.Value != "" {
			return fmt.Errorf("a part of the kind %s has no value", part.Kind)
		}
	}
	return nil
}

func checkForm(part Part) error {
	switch {
	case !slices.Contains(Kinds, part.Kind):
		names := make([]string, len(Kinds))
		for i, kind := range Kinds {
			names[i] = string(kind)
		}
		return fmt.Errorf("there is no kind of part %s%s", suggest.Quote(string(part.Kind)), suggest.Hint(string(part.Kind), names))
	case part.Kind.HasName() && part.Name == "":
		return fmt.Errorf("a part of the kind %s needs a name", part.Kind)
	case !part.Kind.HasName() && part.Name != "":
		return fmt.Errorf("a part of the kind %s has no name", part.Kind)
	case !isPlainText(part.Name) || !isPlainText(part.Value) || !isPlainText(part.Note):
		return fmt.Errorf("a name, a value or a note is one line of UTF-8 text, with no tabs and at most %d bytes", maxTextLength)
	case strings.ContainsFunc(part.Note, func(c rune) bool { return unicode.Is(unicode.Bidi_Control, c) }):
		return errors.New("the note has an invisible character that changes the direction of text; take it out")
	case !part.Expires.IsZero() && (part.Expires.Year() < 2000 || part.Expires.Year() > 9999):
		return errors.New("an expiry is a time from the year 2000 to 9999")
	}
	return nil
}

func isPlainText(text string) bool {
	return len(text) <= maxTextLength && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func checkNumber(part Part, most uint64) error {
	if n, err := strconv.ParseUint(part.Value, 10, 64); err != nil || n > most {
		return fmt.Errorf("the value of a %s is a whole number from 0 to %d, and not %s", part.Kind, most, suggest.Quote(part.Value))
	}
	return nil
}

func hint[V any](word string, choices map[string]V) string {
	if len(choices) == 0 {
		return "; the limit file has none for this key"
	}
	return suggest.Hint(word, slices.Sorted(maps.Keys(choices)))
}

func (k *catalog) checkAttribute(clientKey string, part Part) error {
	parents := k.attributes[part.Name]
	if parents == nil {
		return fmt.Errorf("no key below %s with from: record is called %s%s", clientKey, suggest.Quote(part.Name), hint(part.Name, k.attributes))
	}
	e := descriptors.Entry{Key: part.Name, Value: part.Value}
	for parent := range parents {
		if parent.HasChildFor(e) {
			return nil
		}
	}
	values := map[string]bool{}
	for parent := range parents {
		if parent.Domain.Key(part.Name).Default == part.Value {
			return nil
		}
		for _, child := range parent.Children {
			if child.Key == part.Name {
				values[child.Value] = true
			}
		}
	}
	return fmt.Errorf("no node of %s has the value %s%s", part.Name, suggest.Quote(part.Value), hint(part.Value, values))
}

// catalogsOf returns the catalog of each key that can name a client.
func (c *Checker) catalogsOf(domain *descriptors.Domain) map[string]*catalog {
	if c.catalogs[domain] != nil {
		return c.catalogs[domain]
	}
	catalogs := map[string]*catalog{}
	of := func(key string) *catalog {
		if catalogs[key] == nil {
			catalogs[key] = &catalog{attributes: map[string]map[*descriptors.Node]bool{}, limits: map[string]bool{}}
		}
		return catalogs[key]
	}
	for _, key := range domain.KeysWithSource() {
		of(key)
	}
	for n := range domain.Root.Below {
		for above := n; above.Parent != nil; above = above.Parent {
			of(above.Key).add(n)
		}
	}
	maps.DeleteFunc(catalogs, func(key string, _ *catalog) bool { return domain.Key(key).IsAttribute() })
	c.catalogs[domain] = catalogs
	return catalogs
}

// add notes a node that has the catalog's key, or is below one that has.
func (k *catalog) add(n *descriptors.Node) {
	if n.Domain.Key(n.Key).IsAttribute() {
		if k.attributes[n.Key] == nil {
			k.attributes[n.Key] = map[*descriptors.Node]bool{}
		}
		k.attributes[n.Key][n.Parent] = true
	}
	for i := range n.Limits {
		limit := &n.Limits[i]
		if limit.Unlimited {
			continue
		}
		k.hasFixed = k.hasFixed || n.Settings.AlgorithmOf(limit) == descriptors.Fixed
		for name := range overrideNames(n, limit) {
			k.limits[name] = true
		}
	}
}
