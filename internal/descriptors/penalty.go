package descriptors

import (
	"net/netip"
	"time"
)

// Penalty bans a client that a rule keeps denying.
type Penalty struct {
	// After is the number of denials within the limit's window that earns a ban.
	After uint64
	// Bans are the durations of the first ban and of its repeats. The last is used again.
	Bans []time.Duration
	// Client is the node on the way to the rule whose entry names the client.
	Client *Node
}

// Offender returns the client that a denial of a descriptor counts against. ok is false if the value may stand for
// many clients, none of whom must be banned for the others.
func (p *Penalty) Offender(entries []Entry) (client string, ok bool) {
	depth := 0
	for n := p.Client; !n.IsTopLevel(); n = n.Parent {
		depth++
	}
	key := p.Client.key
	value := entries[depth].Value
	text, addr, _ := key.Type.ReadClient(value)
	if key.Type.Kind == IP {
		if !isPublic(addr) {
			return "", false
		}
		text = key.Type.clientAt(addr)
	} else if prefix, isRange := parseRange(value); isRange && !isPublic(prefix.Addr()) {
		return "", false
	}
	isShared := func(shared string) bool {
		if shared == "" || key.Type.Kind == "" {
			return value == shared
		}
		sharedText, _, _ := key.Type.ReadClient(shared)
		return text == sharedText || value == shared
	}
	if isShared("") || isShared(NoneValue) || isShared(UnreadableValue) || isShared(key.Default) {
		return "", false
	}
	// A value that selected its node only as the default shares that node's counter with all other such values.
	return text, key.Default == "" || p.Client.Parent.HasChildFor(entries[depth])
}

// isPublic is false for an address that is probably that of a proxy, and for the zero Addr.
func isPublic(addr netip.Addr) bool { return addr.IsGlobalUnicast() && !isLocal(addr) }

// PenaltyIdentity returns the identity of the counter of a client's denials by a rule.
func PenaltyIdentity(rule *Node, client string) []byte {
	id := appendText(nil, rule.Domain.Name)
	id = append(appendText(id, ""), tagPenalty)
	return appendText(appendText(id, rule.Path()), client)
}
