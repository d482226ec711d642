package clients

import (
	"context"
	"errors"
	"hash/maphash"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// recheckInterval spaces out the full reads that a difference in size causes, in case one does not remove it.
const recheckInterval = 5 * time.Second

// follower keeps the table equal to the hash in Redis. Only the holder of Registry.turn may use it.
type follower struct {
	*Registry
	// position is the last entry of the stream that is in the table. It means nothing unless inStep is set.
	position string
	inStep   bool
	// storedSize is the size of the hash at that position.
	storedSize int
	// damaged has the fields of the hash that could not be read.
	damaged map[string]bool
	// stored is set during a full read. It has a hash of each item that Redis is known to have.
	stored      map[uint64]struct{}
	lastRecheck time.Time

	cleaner cleaner
}

func (f *follower) sync(ctx context.Context) error {
	err := errLost
	if f.inStep {
		err = f.catchUp(ctx)
	}
	// The sizes differ if the hash was evicted or edited, or a failover made a scan miss fields.
	if err == nil && f.storedSize != f.Size()+len(f.damaged) && f.Now().Sub(f.lastRecheck).Abs() > recheckInterval {
		f.lastRecheck = f.Now()
		err = errLost
	}
	// A full read loses its own position too, if the first record is written or Redis fails during it.
	const maxReads = 3
	for reads := 0; reads < maxReads && errors.Is(err, errLost); reads++ {
		err = f.reconcile(ctx)
		f.inStep = err == nil
	}
	if err != nil {
		return err
	}
	return f.clean(ctx)
}

// catchUp reads the stream to its end.
func (f *follower) catchUp(ctx context.Context) error {
	for {
		p, err := f.storage.follow(ctx, f.position)
		if err != nil {
			return err
		}
		f.merge(p.items)
		f.position = p.position
		if p.isLast {
			f.storedSize, err = strconv.Atoi(p.detail)
			return err
		}
	}
}

// reconcile merges the whole hash into the table, and then the table into the hash.
func (f *follower) reconcile(ctx context.Context) error {
	f.damaged = map[string]bool{}
	if f.Size() > 0 {
		f.stored = make(map[uint64]struct{}, f.Size())
		defer func() { f.stored = nil }()
	}
	if err := f.readAll(ctx); err != nil {
		return err
	}
	if len(f.damaged) > 0 {
		f.opts.Log.Warn("some records in Redis cannot be read, and are ignored", "parts", len(f.damaged))
	}
	if f.stored == nil {
		return nil
	}
	return f.writeBack(ctx)
}

func (f *follower) readAll(ctx context.Context) error {
	p, err := f.storage.scan(ctx, "", "0", f.Size())
	f.position = p.position
	for err == nil {
		f.merge(p.items)
		if p.isLast {
			break
		}
		p, err = f.storage.scan(ctx, p.position, p.detail, f.Size())
	}
	if err != nil {
		return err
	}
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	// The scan may have seen changes that Redis lost before they could be read from the stream.
	_, err = f.storage.follow(ctx, p.position)
	return err
}

// writeBack restores the parts that Redis lacks. Each replica starts at another shard, and reads the stream as it
// goes, so they share the work.
func (f *follower) writeBack(ctx context.Context) error {
	restored := 0
	for _, shard := range rand.Perm(shardCount) {
		var missing []item
		for client, record := range f.table.recordsOfShard(shard) {
			for id, s := range record.parts() {
				it := item{field: fieldOf(client, id), value: string(s)}
				if _, isStored := f.stored[it.hash()]; !isStored {
					missing = append(missing, it)
				}
			}
		}
		if missing == nil {
			continue
		}
		if err := f.storage.restore(ctx, missing); err != nil {
			return err
		}
		restored += len(missing)
		if err := f.catchUp(ctx); err != nil {
			return err
		}
	}
	if restored > 0 {
		f.opts.Log.Warn("Redis had lost records, and this replica has written its copy back", "parts", restored)
	}
	return nil
}

func (it item) hash() uint64 {
	return maphash.Comparable(hashSeed, item{field: it.field, value: state(it.value).revision()})
}

// merge keeps the higher revision of each part. A value that starts with a minus says that Redis has purged that revision.
func (f *follower) merge(items []item) {
	for _, it := range items {
		value, isPurge := strings.CutPrefix(it.value, "-")
		s := state(value)
		client, id, ok := parseField(it.field)
		if !ok || !s.isValid() {
			f.damaged[it.field] = true
			continue
		}
		delete(f.damaged, it.field)
		if f.stored != nil {
			f.stored[it.hash()] = struct{}{}
		}
		current := f.table.state(client, id).revision()
		switch {
		case isPurge && current != "" && current <= s.revision():
			f.table.set(client, id, "")
		case !isPurge && current < s.revision():
			f.table.set(client, id, s)
			f.cleaner.note(it, id)
		}
		if revision := s.revision(); revision > *f.newest.Load() {
			f.newest.Store(new(strings.Clone(revision)))
		}
	}
}
