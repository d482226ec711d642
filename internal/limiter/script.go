package limiter

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed count.lua
var scriptSource string

var scriptHash = redis.NewScript(scriptSource).Hash()

type action uint8

// The script knows the actions by these numbers.
const (
	count action = iota
	keepReceipt
	takeReceipt
	probe
)

// terms say what a step asks of its key. read_terms in count.lua explains them.
type terms struct {
	limit                            Limit
	spend, refund, need, take, again uint64
	stamp                            uint64
	receipt                          string
	action                           action
	role                             Role
	stamped                          bool
}

func (t *terms) appendTo(b []byte) []byte {
	var stamped byte
	if t.stamped {
		stamped = 1
	}
	b = append(b, byte(t.action), byte(t.limit.Algorithm), byte(t.role), stamped, t.limit.Months)
	capacity := t.limit.Capacity()
	if t.need == 0 && t.spend == 0 { // what only gives back is never over
		capacity = MaxCount
	}
	numbers := []uint64{
		t.limit.Count, capacity, uint64(t.limit.Window.Milliseconds()), t.need, t.take,
		t.again, t.spend, t.refund, t.stamp,
	}
	if plain := t.again == t.need && t.spend|t.refund|t.stamp == 0 && t.action == count; plain {
		numbers = numbers[:5]
	}
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return append(b, t.receipt...)
}

// step is the script's unit of work: one key, what is asked of it, and the answer.
type step struct {
	key       Key
	terms     terms
	endsGroup bool

	over         bool
	used         uint64
	reset, retry time.Duration
	stamp        uint64 // when the hits that the step charged come free, by the store's clock; 0 if none
	receipt      string
}

// script is one run of count.lua for some jobs.
type script struct {
	jobs  []*job
	keys  []string
	args  []string
	reply []any
	err   error
}

// encoder writes scripts' arguments. It keeps its buffers from one script to the next.
type encoder struct {
	keyNumbers  map[Key]uint16
	terms       []*terms
	names, plan []byte
}

func (e *encoder) encode(s *script, space *keyspace, clock func() time.Time) {
	if e.keyNumbers == nil {
		e.keyNumbers = map[Key]uint16{}
	}
	clear(e.keyNumbers)
	e.terms, e.names, e.plan = e.terms[:0], e.names[:0], e.plan[:0]
	for _, j := range s.jobs {
		for i := range j.steps {
			st := &j.steps[i]
			e.plan = binary.BigEndian.AppendUint16(e.plan, e.keyNumber(st.key, space))
			e.plan = binary.BigEndian.AppendUint16(e.plan, e.termsNumber(&st.terms))
			switch {
			case i == len(j.steps)-1:
				e.plan = append(e.plan, 2)
			case st.endsGroup:
				e.plan = append(e.plan, 1)
			default:
				e.plan = append(e.plan, 0)
			}
		}
	}

	names, width := string(e.names), len(e.names)/len(e.keyNumbers)
	s.keys = make([]string, len(e.keyNumbers))
	for i := range s.keys {
		s.keys[i] = names[i*width:][:width]
	}
	s.args = append(make([]string, 0, 2+len(e.terms)), "", string(e.plan))
	if clock != nil {
		s.args[0] = strconv.FormatInt(clock().UnixMilli(), 10)
	}
	for _, t := range e.terms {
		e.plan = t.appendTo(e.plan[:0])
		s.args = append(s.args, string(e.plan))
	}
}

func (e *encoder) keyNumber(key Key, space *keyspace) uint16 {
	n, seen := e.keyNumbers[key]
	if !seen {
		n = uint16(len(e.keyNumbers) + 1)
		e.keyNumbers[key] = n
		e.names = space.appendName(e.names, key)
	}
	return n
}

// termsNumber looks only at the latest terms: to miss a twin costs the script a microsecond.
func (e *encoder) termsNumber(t *terms) uint16 {
	const lookBack = 32
	for n := len(e.terms); n > max(len(e.terms)-lookBack, 0); n-- {
		if *e.terms[n-1] == *t {
			return uint16(n)
		}
	}
	e.terms = append(e.terms, t)
	return uint16(len(e.terms))
}

var errBadReply = errors.New("the store's reply is not what the script returns")

// decode moves the reply into the jobs' steps.
func (s *script) decode() error {
	r := replyReader{rest: s.reply}
	for _, j := range s.jobs {
		for i := range j.steps {
			st := &j.steps[i]
			if st.terms.action != count {
				st.receipt = next[string](&r)
				continue
			}
			st.used = uint64(next[int64](&r))
			reset := next[int64](&r)
			st.over, st.reset = reset < 0, milliseconds(max(reset, 0))
			if st.over || st.terms.again > st.terms.need {
				st.retry = milliseconds(next[int64](&r))
			}
			if st.terms.stamped {
				st.stamp = uint64(next[int64](&r))
			}
		}
	}
	if r.bad || len(r.rest) > 0 {
		return errBadReply
	}
	return nil
}

func milliseconds(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

type replyReader struct {
	rest []any
	bad  bool
}

func next[T int64 | string](r *replyReader) (value T) {
	ok := len(r.rest) > 0
	if ok {
		value, ok = r.rest[0].(T)
		r.rest = r.rest[1:]
	}
	r.bad = r.bad || !ok
	return value
}
