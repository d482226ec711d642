package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rls/internal/clients"
)

// ChangeRequest sets and removes parts of one record. The other parts stay as they are.
type ChangeRequest struct {
	clients.Client
	Set    []NewPart  `json:"set,omitempty"`
	Remove []PartName `json:"remove,omitempty"`
	// RemoveAll removes every part that Set does not name.
	RemoveAll bool `json:"remove_all,omitempty"`
	// Note is logged with each removal, and is the note of each part in Set that has none.
	Note string `json:"note,omitempty"`
}

// ChangeResult is what a change did, and the client's state after it.
type ChangeResult struct {
	ClientState
	Set []clients.Part `json:"set"`
	// Replaced has the earlier forms of the parts in Set.
	Replaced []clients.Part `json:"replaced"`
	// Removed has only the parts that were in force.
	Removed  []clients.Part `json:"removed"`
	Warnings []string       `json:"warnings,omitempty"`
}

func (o Options) change(ctx context.Context, request ChangeRequest) (ChangeResult, error) {
	if err := request.checkShape(); err != nil {
		return ChangeResult{}, err
	}
	check, err := o.newChecker()
	if err != nil {
		return ChangeResult{}, err
	}
	if err := o.syncForWrite(ctx); err != nil {
		return ChangeResult{}, err
	}
	client, err := o.clientToChange(check, request)
	if err != nil {
		return ChangeResult{}, err
	}
	before := o.Clients.Get(client)
	if err := check.checkRemovals(before, request); err != nil {
		return ChangeResult{}, err
	}
	set, err := check.partsToSet(client, request, o.Clients.Now())
	if err != nil {
		return ChangeResult{}, err
	}

	result := ChangeResult{Set: set, Replaced: []clients.Part{}, Removed: []clients.Part{}}
	var changes []clients.Change
	for _, part := range set {
		changes = append(changes, clients.Change{Client: client, Part: part})
	}
	for _, part := range before.Parts {
		switch {
		case hasPart(set, nameOf(part)):
			result.Replaced = append(result.Replaced, part)
		case request.removes(part):
			result.Removed = append(result.Removed, part)
			changes = append(changes, removal(client, nameOf(part), request.Note))
		}
	}
	// Just after Redis has lost its data, another replica may be about to write back a part that is missing here.
	for i, name := range request.Remove {
		if !hasPart(before.Parts, name) && !slices.Contains(request.Remove[:i], name) {
			precaution := removal(client, name, "")
			precaution.IsPrecaution = true
			changes = append(changes, precaution)
		}
	}
	if err := o.apply(ctx, changes); err != nil {
		return ChangeResult{}, err
	}
	result.ClientState = o.stateOf(check, client)
	if result.Banned && o.State().ShadowMode {
		result.Warnings = append(result.Warnings, "the service runs with --shadow-mode, so a ban denies nothing yet")
	}
	return result, nil
}

func (r ChangeRequest) checkShape() error {
	count := len(r.Set) + len(r.Remove)
	switch {
	case count == 0 && !r.RemoveAll:
		return badField("set", "give set, remove or remove_all")
	case count > maxParts:
		return badField("set", "a change has at most %d parts", maxParts)
	}
	isSet := map[PartName]bool{}
	for i, part := range r.Set {
		if isSet[part.PartName] || slices.Contains(r.Remove, part.PartName) {
			return badField(fmt.Sprintf("set[%d]", i), "the change names the part %q twice", part.PartName)
		}
		isSet[part.PartName] = true
	}
	return nil
}

func (r ChangeRequest) removes(part clients.Part) bool {
	return r.RemoveAll || slices.Contains(r.Remove, nameOf(part))
}

// clientToChange lets a request remove parts of an orphaned record, but not set any.
func (o Options) clientToChange(check checker, request ChangeRequest) (clients.Client, error) {
	if len(request.Set) > 0 {
		return check.resolve(request.Client)
	}
	return o.findExisting(check, request.Client, request.removes)
}

func (c checker) partsToSet(client clients.Client, request ChangeRequest, now time.Time) ([]clients.Part, error) {
	parts := []clients.Part{}
	for i, newPart := range request.Set {
		field := fmt.Sprintf("set[%d]", i)
		part, err := newPart.parse(field, now)
		if err != nil {
			return nil, err
		}
		if hasExpired(part, now) {
			return nil, badField(field+".expires", "the expiry %s has passed", *newPart.Expires)
		}
		if part.Note == "" {
			part.Note = request.Note
		}
		if err := c.Check(clients.Change{Client: client, Part: part}); err != nil {
			return nil, badField(field, "%v", err)
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// checkRemovals allows the removal of a part that is not there, so that a request can be repeated. But it refuses a
// name that neither the record nor the limits have, which is probably misspelt.
func (c checker) checkRemovals(record clients.Record, request ChangeRequest) error {
	if err := c.Check(removal(record.Client, PartName{Kind: clients.Ban}, request.Note)); err != nil {
		return badField("note", "%v", err)
	}
	for i, name := range request.Remove {
		err := c.Check(removal(record.Client, name, ""))
		if err == nil && !hasPart(record.Parts, name) && !c.isOrphan(record.Client) {
			err = c.checkName(record.Client, name)
		}
		if err != nil {
			return badField(fmt.Sprintf("remove[%d]", i), "%v", err)
		}
	}
	return nil
}

// checkName returns an error if the limits have no attribute or limit of that name for a client.
func (c checker) checkName(client clients.Client, name PartName) error {
	isKnownAttribute := name.Kind == clients.Attribute && c.tree.Domain(client.Domain).Key(name.Name).IsAttribute()
	if !name.Kind.HasName() || isKnownAttribute {
		return nil
	}
	return c.Check(clients.Change{Client: client, Part: clients.Part{Kind: name.Kind, Name: name.Name, Value: "0"}})
}

func removal(client clients.Client, name PartName, note string) clients.Change {
	return clients.Change{Client: client, Part: clients.Part{Kind: name.Kind, Name: name.Name, Note: note}, Remove: true}
}

func hasPart(parts []clients.Part, name PartName) bool {
	return slices.ContainsFunc(parts, func(part clients.Part) bool { return nameOf(part) == name })
}
