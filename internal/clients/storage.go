package clients

import (
	"context"
	_ "embed" // for the script
	"errors"
	"slices"
	"strconv"
	"time"

	"rls/internal/store"
)

//go:embed records.lua
var scriptSource string

// script has both its keys in one Cluster slot. A proxy sends it to the server of the first.
var script = &store.Script{Source: scriptSource, Keys: []string{"1:{clients}:parts", "1:{clients}:log"}}

// maxItemsPerWrite keeps a script short, so that decisions do not wait for it. The parts of one command fit in one.
const maxItemsPerWrite = 200

// scriptTimeout bounds one run of the script. No decision waits for it.
const scriptTimeout = 5 * time.Second

// errLost says that the stream no longer has a replica's position.
var errLost = errors.New("the position in the log of changes is lost")

// storage runs the script.
type storage struct{ runner store.ScriptRunner }

// page is a reply of the actions follow and scan.
type page struct {
	isLast   bool
	position string
	// detail is the size of the hash for follow, and the next cursor for scan.
	detail string
	items  []item
}

func (s storage) run(ctx context.Context, args ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, scriptTimeout)
	defer cancel()
	return s.runner.RunScript(ctx, script, args)
}

func (s storage) read(ctx context.Context, args ...string) (page, error) {
	const headerLength = 3
	reply, err := s.run(ctx, args...)
	switch {
	case err != nil:
		return page{}, err
	case len(reply) < headerLength:
		return page{}, errLost
	}
	p := page{isLast: reply[0] == "end", position: reply[1], detail: reply[2], items: make([]item, 0, len(reply)/2)}
	for i := headerLength; i+1 < len(reply); i += 2 {
		p.items = append(p.items, item{field: reply[i], value: reply[i+1]})
	}
	return p, nil
}

// follow returns the next changes after a position in the stream.
func (s storage) follow(ctx context.Context, position string) (page, error) {
	return s.read(ctx, "follow", position)
}

// scan returns a page of the hash, with the stream's newest position. It fails if the stream has lost the position
// that the last page came with. ownSize is the number of parts that the replica has.
func (s storage) scan(ctx context.Context, lastPosition, cursor string, ownSize int) (page, error) {
	return s.read(ctx, "scan", lastPosition, cursor, strconv.Itoa(ownSize))
}

// write gives the items a revision above the one given, and stores them.
func (s storage) write(ctx context.Context, above string, items []item) error {
	return s.send(ctx, "write", above, items)
}

// restore stores the items that have a higher revision than Redis has.
func (s storage) restore(ctx context.Context, items []item) error {
	return s.send(ctx, "restore", "", items)
}

// purge deletes the items, unless they have changed.
func (s storage) purge(ctx context.Context, items []item) error {
	return s.send(ctx, "purge", "", items)
}

func (s storage) send(ctx context.Context, action, detail string, items []item) error {
	for batch := range slices.Chunk(items, maxItemsPerWrite) {
		args := append(make([]string, 0, 2+2*len(batch)), action, detail)
		for _, it := range batch {
			args = append(args, it.field, it.value)
		}
		if _, err := s.run(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}
