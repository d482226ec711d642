package admin

import (
	"net/url"
	"slices"
	"strings"

	"rls/internal/clients"
	"rls/internal/suggest"
)

// Filter selects records. Its zero value selects all.
type Filter struct {
	Domain, Key string
	// Banned selects the records that have a ban or a penalty, and Kind those that have a part of that kind.
	Banned bool
	Kind   clients.Kind
	// Search is looked for in the client's value and in the name, value and note of each part, ignoring case.
	Search string
}

var filterParameters = []string{"domain", "key", "banned", "kind", "search"}

func (f Filter) query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{"domain": f.Domain, "key": f.Key, "kind": string(f.Kind), "search": f.Search} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if f.Banned {
		query.Set("banned", "true")
	}
	return query
}

// parseFilter refuses a domain or a key that neither the limits nor any record has. The records must be loaded.
func (o Options) parseFilter(query url.Values) (Filter, error) {
	banned, err := boolParameter(query, "banned")
	if err != nil {
		return Filter{}, err
	}
	filter := Filter{
		Domain: query.Get("domain"),
		Key:    query.Get("key"),
		Banned: banned,
		Kind:   clients.Kind(query.Get("kind")),
		Search: strings.ToLower(query.Get("search")),
	}
	if filter.Kind != "" && !slices.Contains(clients.Kinds, filter.Kind) {
		return Filter{}, badField("kind", "there is no kind of part %s; the kinds are %v", suggest.Quote(string(filter.Kind)), clients.Kinds)
	}
	unknown := o.checkFilterNames(filter)
	if unknown == nil {
		return filter, nil
	}
	for record := range o.Clients.All() {
		if filter.matchesNames(record.Client) {
			return filter, nil
		}
	}
	return Filter{}, unknown
}

// checkFilterNames returns an error if the limits lack the filter's domain or its key.
func (o Options) checkFilterNames(filter Filter) error {
	if filter.Domain == "" && filter.Key == "" {
		return nil
	}
	check, err := o.newChecker()
	if err != nil {
		return err
	}
	if filter.Domain == "" {
		return check.checkKeyInAnyDomain(filter.Key)
	}
	if _, err := check.tree.PickDomain(filter.Domain); err != nil {
		return badField("domain", "%v", err)
	}
	if filter.Key == "" {
		return nil
	}
	return check.checkKey(filter.Domain, filter.Key)
}

func (f Filter) matchesNames(client clients.Client) bool {
	return (f.Domain == "" || f.Domain == client.Domain) && (f.Key == "" || f.Key == client.Key)
}

// matches needs Search to be in lower case.
func (f Filter) matches(record clients.Record) bool {
	switch {
	case !f.matchesNames(record.Client):
		return false
	case f.Banned && !hasBan(record):
		return false
	case f.Kind != "" && !hasKind(record, f.Kind):
		return false
	case f.Search == "":
		return true
	}
	contains := func(text string) bool { return strings.Contains(strings.ToLower(text), f.Search) }
	return contains(record.Value) || slices.ContainsFunc(record.Parts, func(part clients.Part) bool {
		return contains(part.Name) || contains(part.Value) || contains(part.Note)
	})
}
