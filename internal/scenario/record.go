package scenario

import (
	"context"
	"errors"

	"rls/internal/clients"
	"rls/internal/config"
)

func (r *run) changeRecord(ctx context.Context, step config.Step) *Failure {
	changes, err := r.changesOf(step)
	if err == nil {
		err = r.registry.Apply(ctx, changes)
	}
	if err != nil {
		return &Failure{Wanted: "a change of the record", Got: err.Error()}
	}
	return nil
}

func (r *run) changesOf(step config.Step) ([]clients.Change, error) {
	record := step.Record
	domain, err := r.tree.PickDomain(step.Domain)
	if err != nil {
		return nil, err
	}
	checker := clients.NewChecker(r.tree)
	client, err := checker.Client(domain.Name, record.Client.Key, record.Client.Value)
	if err != nil {
		return nil, err
	}
	var changes []clients.Change
	for _, part := range partsOf(record) {
		if record.For > 0 {
			part.Expires = r.registry.Now().Add(record.For)
		}
		change := clients.Change{Client: client, Part: part, Remove: record.Unban}
		err = errors.Join(err, checker.Check(change))
		changes = append(changes, change)
	}
	return changes, err
}

func partsOf(record *config.RecordStep) (parts []clients.Part) {
	if record.Ban || record.Unban {
		parts = append(parts, clients.Part{Kind: clients.Ban})
	}
	if record.Unban {
		parts = append(parts, clients.Part{Kind: clients.Penalty})
	}
	for _, e := range record.Attributes {
		parts = append(parts, clients.Part{Kind: clients.Attribute, Name: e.Key, Value: e.Value})
	}
	for _, e := range record.Limits {
		parts = append(parts, clients.Part{Kind: clients.Override, Name: e.Key, Value: e.Value})
	}
	if record.Anchor != "" {
		parts = append(parts, clients.Part{Kind: clients.Anchor, Value: record.Anchor})
	}
	if record.Exempt {
		parts = append(parts, clients.Part{Kind: clients.Exempt})
	}
	return parts
}
