package limiter

import "rls/internal/limiter/script"

// inheritBuckets reads the parent of each check that has one, so that a bucket which is not stored
// yet starts with as many tokens missing.
func (a *attempt) inheritBuckets() error {
	var peeks map[*item]*script.Op
	var ops []*script.Op
	for i := range a.items {
		it := &a.items[i]
		if it.check.Parent == (Key{}) {
			continue
		}
		if peeks == nil {
			peeks = map[*item]*script.Op{}
		}
		peeks[it] = &script.Op{Key: it.check.Parent, Params: script.Params{Action: script.Peek, Limit: it.check.Limit}}
		ops = append(ops, peeks[it])
	}
	if ops == nil {
		return nil
	}
	if err := a.limiter.runEach(a.ctx, ops); err != nil {
		return err
	}
	for it, peek := range peeks {
		it.op.Initial = peek.Used
	}
	return nil
}
