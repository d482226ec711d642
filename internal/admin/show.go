package admin

import (
	"context"
	"net/netip"
	"slices"

	"rls/internal/clients"
	"rls/internal/descriptors"
	"rls/internal/service"
)

// ClientState is a client's record, with the other records that apply to it.
type ClientState struct {
	clients.Record
	// Ranges has the records of the wider ranges that cover an address or a range, the narrowest first.
	Ranges []clients.Record `json:"ranges"`
	// Banned and Exempt are set if any of these records says so. Exempt is also set if the limit file exempts the
	// client everywhere. An exemption beats a ban.
	Banned bool `json:"banned"`
	Exempt bool `json:"exempt"`
	// Orphaned is set if the limits no longer lead to this record, so that it has no effect.
	Orphaned bool `json:"orphaned"`
}

// ClientDetails is all that is known about one client.
type ClientDetails struct {
	ClientState
	Usage []service.Counters `json:"usage"`
	// Warnings say what is missing or may be out of date.
	Warnings []string `json:"warnings,omitempty"`
}

func (o Options) show(ctx context.Context, written clients.Client) (ClientDetails, error) {
	check, err := o.newChecker()
	if err != nil {
		return ClientDetails{}, err
	}
	warning, err := o.syncForRead(ctx)
	if err != nil {
		return ClientDetails{}, err
	}
	client, err := o.findExisting(check, written, func(clients.Part) bool { return true })
	if err != nil {
		return ClientDetails{}, err
	}
	details := ClientDetails{ClientState: o.stateOf(check, client), Usage: []service.Counters{}}
	if warning != "" {
		details.Warnings = append(details.Warnings, warning)
	}
	if details.Orphaned {
		return details, nil
	}
	usage, err := o.Service.Usage(ctx, client)
	if err != nil {
		details.Warnings = append(details.Warnings, "the usage could not be read: "+err.Error())
	}
	details.Usage = append(details.Usage, usage...)
	return details, nil
}

// findExisting is like resolve, but first looks for a wanted part under the very name that was written. That is the
// only way to an orphaned record.
func (o Options) findExisting(check checker, written clients.Client, isWanted func(clients.Part) bool) (clients.Client, error) {
	parts := o.Clients.Get(written).Parts
	if slices.ContainsFunc(parts, isWanted) {
		return written, nil
	}
	client, err := check.resolve(written)
	if err != nil && len(parts) > 0 {
		return written, nil
	}
	// An IPv6 address stands for its prefix. If that has no wanted part, the address's own record may be meant.
	if addr, _ := netip.ParseAddr(written.Value); addr.Is6() && !slices.ContainsFunc(o.Clients.Get(client).Parts, isWanted) {
		single := written
		single.Value = netip.PrefixFrom(addr, addr.BitLen()).String()
		if slices.ContainsFunc(o.Clients.Get(single).Parts, isWanted) {
			return single, nil
		}
	}
	return client, err
}

func (o Options) stateOf(check checker, client clients.Client) ClientState {
	state := ClientState{Record: o.Clients.Get(client), Ranges: []clients.Record{}, Orphaned: check.isOrphan(client)}
	if state.Orphaned {
		return state
	}
	domain := check.tree.Domain(client.Domain)
	state.Exempt = isExemptByFile(domain, client)
	if domain.KeyType(client.Key).Kind == descriptors.IP {
		state.Ranges = append(state.Ranges, o.coveringRanges(client)...)
	}
	for _, record := range append([]clients.Record{state.Record}, state.Ranges...) {
		state.Banned = state.Banned || hasBan(record)
		state.Exempt = state.Exempt || hasKind(record, clients.Exempt)
	}
	return state
}

// isExemptByFile reports whether a client meets a top-level exemption that is tried for every request.
func isExemptByFile(domain *descriptors.Domain, client clients.Client) bool {
	key := domain.Key(client.Key)
	entry, isOneClient := key.ClientEntry(client.Key, client.Value)
	if !isOneClient || !key.HasSource() {
		return false
	}
	rule := domain.Match([]descriptors.Entry{entry}, nil).Rule
	return rule != nil && rule.Exempt && len(rule.Routes()) == 0
}

// coveringRanges returns the records of the ranges that are wider than a client and hold it, the narrowest first.
func (o Options) coveringRanges(client clients.Client) []clients.Record {
	own, _ := netip.ParsePrefix(client.Value) // If it is not a range, it is an address.
	if addr, err := netip.ParseAddr(client.Value); err == nil {
		own = netip.PrefixFrom(addr, addr.BitLen())
	}
	var records []clients.Record
	for bits := own.Bits() - 1; bits >= 0; bits-- {
		client.Value = netip.PrefixFrom(own.Addr(), bits).Masked().String()
		if record := o.Clients.Get(client); len(record.Parts) > 0 {
			records = append(records, record)
		}
	}
	return records
}

func hasKind(record clients.Record, kind clients.Kind) bool {
	return slices.ContainsFunc(record.Parts, func(part clients.Part) bool { return part.Kind == kind })
}

func hasBan(record clients.Record) bool {
	return slices.ContainsFunc(record.Parts, func(part clients.Part) bool { return part.Kind.IsBan() })
}
