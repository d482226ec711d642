package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"rls/internal/clients"
	"rls/internal/descriptors"
	"rls/internal/service"
	"rls/internal/suggest"
)

// readSyncTimeout is how long a read waits for Redis before it answers from the replica's own copy.
const readSyncTimeout = 2 * time.Second

// syncForRead brings the records up to date. If Redis does not answer, the copy in memory is still worth reading, and
// may be the only one. The warning then says that it may be old.
func (o Options) syncForRead(ctx context.Context) (warning string, err error) {
	ctx, cancel := context.WithTimeout(ctx, readSyncTimeout)
	defer cancel()
	err = o.Clients.Sync(ctx)
	switch {
	case err == nil:
		return "", nil
	case o.Clients.Loaded():
		return fmt.Sprintf("this is the replica's own copy, which may be out of date: %v", err), nil
	case errors.Is(err, context.DeadlineExceeded):
		return "", errors.New("the records are not loaded yet; try again when the service is ready")
	default:
		return "", fmt.Errorf("the records are not loaded: %w", err)
	}
}

// syncForWrite brings the records up to date, so that a change sees those made through other replicas.
func (o Options) syncForWrite(ctx context.Context) error {
	if err := o.Clients.Sync(ctx); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	return nil
}

func (o Options) apply(ctx context.Context, changes []clients.Change) error {
	if len(changes) == 0 {
		return nil
	}
	if err := o.Clients.Apply(ctx, changes); err != nil {
		return fmt.Errorf("the change may not have been written, and repeating it is safe: %w", err)
	}
	return nil
}

// checker holds one request against the limits in force, and names the field that is wrong.
type checker struct {
	*clients.Checker
	tree *descriptors.Tree
}

func (o Options) newChecker() (checker, error) {
	tree := o.Service.Tree()
	if tree == nil {
		return checker{}, service.ErrNoLimits
	}
	return checker{Checker: clients.NewChecker(tree), tree: tree}, nil
}

// resolve returns the client as its record names it, from the client as an operator wrote it.
func (c checker) resolve(written clients.Client) (clients.Client, error) {
	client, err := c.Client(written.Domain, written.Key, written.Value)
	if err == nil {
		return client, nil
	}
	if err := c.checkKey(written.Domain, written.Key); err != nil {
		return client, err
	}
	return client, badField("value", "%v", err)
}

// checkKey returns an error unless a domain has a key that can name a client.
func (c checker) checkKey(domain, key string) error {
	const valueOfAnyType = "192.0.2.1"
	_, err := c.Client(domain, key, valueOfAnyType)
	switch {
	case err == nil:
		return nil
	case c.tree.Domain(domain) == nil:
		return badField("domain", "%v", err)
	default:
		return badField("key", "%v", err)
	}
}

func (c checker) checkKeyInAnyDomain(key string) error {
	for _, domain := range c.tree.Domains {
		if c.checkKey(domain.Name, key) == nil {
			return nil
		}
	}
	return badField("key", "no domain has the key %s", suggest.Quote(key))
}

// isOrphan reports whether the limits no longer lead to a client's record, because its domain or its key is gone,
// or the key has another type.
func (c checker) isOrphan(client clients.Client) bool {
	resolved, err := c.Client(client.Domain, client.Key, client.Value)
	return err != nil || resolved != client
}
