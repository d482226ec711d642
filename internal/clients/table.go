package clients

import (
	"hash/maphash"
	"iter"
	"maps"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/gaissmai/bart"
)

// shardCount keeps a shard of a million records small enough to be copied within a decision's deadline.
const shardCount = 256

// table is a replica's copy of the hash in Redis. Any goroutine may read it, but only one at a time may write.
type table struct {
	// domains is replaced whole when a domain or a key gets its first record.
	domains atomic.Pointer[map[string]domainTable]
	// size is the number of parts, tombstones included. penalties counts those of that kind that are set.
	size, penalties atomic.Int64
}

// domainTable has the records of one domain, by key.
type domainTable map[string]*keyTable

// keyTable has the records of one key.
type keyTable struct {
	domain, key string
	shards      [shardCount]shard
	// ranges has the clients' values that are CIDR ranges. It is replaced, and never changed.
	ranges atomic.Pointer[bart.Table[string]]
	bans   banEnds
	// exemptions counts those that are set, whether or not they have expired.
	exemptions atomic.Int64
}

func (t *table) domain(name string) domainTable {
	if domains := t.domains.Load(); domains != nil {
		return (*domains)[name]
	}
	return nil
}

func (t *table) keyTables() iter.Seq[*keyTable] {
	return func(yield func(*keyTable) bool) {
		domains := t.domains.Load()
		if domains == nil {
			return
		}
		for _, keys := range *domains {
			for _, records := range keys {
				if !yield(records) {
					return
				}
			}
		}
	}
}

// keyTableFor returns the table of a client's key, and creates it if necessary.
func (t *table) keyTableFor(client Client) *keyTable {
	if records := t.domain(client.Domain)[client.Key]; records != nil {
		return records
	}
	records := &keyTable{domain: strings.Clone(client.Domain), key: strings.Clone(client.Key)}
	records.ranges.Store(new(bart.Table[string]))
	keys := domainTable{records.key: records}
	maps.Copy(keys, t.domain(client.Domain))
	domains := map[string]domainTable{}
	if old := t.domains.Load(); old != nil {
		maps.Copy(domains, *old)
	}
	domains[records.domain] = keys
	t.domains.Store(&domains)
	return records
}

func (t *table) get(client Client) packed {
	if records := t.domain(client.Domain)[client.Key]; records != nil {
		return records.get(client.Value)
	}
	return ""
}

func (t *table) state(client Client, id partID) state { return t.get(client).get(id.split()) }

// set replaces the state of a part. The empty state deletes it.
func (t *table) set(client Client, id partID, s state) {
	records := t.keyTableFor(client)
	before := records.get(client.Value)
	after := before.with(client.Value, id, s)
	shard, hash := records.locate(client.Value)
	shard.put(hash, client.Value, after)
	if (before == "") != (after == "") {
		records.updateRanges(client.Value, after != "")
	}

	kind, name := id.split()
	old := before.get(kind, name)
	t.size.Add(countOf(s != "") - countOf(old != ""))
	added := countOf(s.isSet()) - countOf(old.isSet())
	if kind.IsBan() {
		records.bans.replace(old, s)
	}
	if kind == Exempt {
		records.exemptions.Add(added)
	}
	if kind == Penalty {
		t.penalties.Add(added)
	}
}

func countOf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// locate returns the shard of a client's value, and the value's hash within it.
func (k *keyTable) locate(value string) (*shard, uint32) {
	hash := maphash.String(hashSeed, value)
	return &k.shards[hash%shardCount], uint32(hash >> 32)
}

func (k *keyTable) get(value string) packed {
	shard, hash := k.locate(value)
	return shard.get(hash, value)
}

func (k *keyTable) updateRanges(value string, exists bool) {
	if !strings.Contains(value, "/") {
		return
	}
	prefix, err := netip.ParsePrefix(value)
	switch {
	case err != nil:
	case exists:
		k.ranges.Store(k.ranges.Load().InsertPersist(prefix, strings.Clone(value)))
	default:
		k.ranges.Store(k.ranges.Load().DeletePersist(prefix))
	}
}

// appendAt appends the records of an address and of the ranges that hold it, the narrowest first.
func (k *keyTable) appendAt(records []packed, addr netip.Addr) []packed {
	if addr.Is4() {
		var text [len("255.255.255.255")]byte
		records = k.appendOf(records, string(addr.AppendTo(text[:0])))
	}
	if ranges := k.ranges.Load(); ranges.Contains(addr) {
		for _, value := range ranges.Supernets(netip.PrefixFrom(addr, addr.BitLen())) {
			records = k.appendOf(records, value)
		}
	}
	return records
}

func (k *keyTable) appendOf(records []packed, value string) []packed {
	if record := k.get(value); record != "" {
		return append(records, record)
	}
	return records
}

// recordsOfShard yields the records in one shard of each key.
func (t *table) recordsOfShard(index int) iter.Seq2[Client, packed] {
	return func(yield func(Client, packed) bool) {
		for records := range t.keyTables() {
			for _, record := range records.shards[index].records() {
				if !yield(Client{Domain: records.domain, Key: records.key, Value: record.clientValue()}, record) {
					return
				}
			}
		}
	}
}
