package script

import (
	"encoding/binary"
	"strconv"
	"time"
)

// Request is the keys and arguments of one run of the script.
type Request struct {
	Keys []string
	Args []string
}

// Encoder writes requests. It keeps its buffers from one request to the next, so it is not safe for
// concurrent use.
type Encoder struct {
	// Prefix starts every key's name.
	Prefix string
	// Clock, if not nil, is a virtual clock that the script uses in place of the server's.
	Clock func() time.Time

	keyNumbers map[Key]uint16
	keyNames   []byte
	plan       []byte
	params     []agedParams
	paramsJSON []byte
	receipts   []byte
}

type agedParams struct {
	Params
	age time.Duration
}

// maxUsed is the most hits that a counter may have for the operation to have room. It is negative
// if the operation can never fit.
func (p *Params) maxUsed() int64 {
	if p.Action != Charge {
		return MaxCount
	}
	return int64(p.Limit.Capacity()) - int64(p.Need)
}

// Encode returns the request that runs the transactions.
func (e *Encoder) Encode(transactions []*Transaction) Request {
	e.reset()
	for _, transaction := range transactions {
		for _, op := range transaction.Ops {
			e.plan = binary.BigEndian.AppendUint16(e.plan, e.addKey(op.Key))
			e.plan = binary.BigEndian.AppendUint16(e.plan, e.addParams(op, transaction.Age))
			e.plan = append(e.plan, 0)
		}
		e.plan[len(e.plan)-1] = 1 // the transaction's last operation
	}
	e.paramsJSON[len(e.paramsJSON)-1] = ']' // in place of the last comma

	var virtualTime string
	if e.Clock != nil {
		virtualTime = strconv.FormatInt(e.Clock().UnixMilli(), 10)
	}
	return Request{
		Keys: e.keys(),
		Args: []string{virtualTime, string(e.plan), string(e.paramsJSON), string(e.receipts)},
	}
}

func (e *Encoder) now() time.Time {
	if e.Clock != nil {
		return e.Clock()
	}
	return time.Now()
}

func (e *Encoder) reset() {
	if e.keyNumbers == nil {
		e.keyNumbers = map[Key]uint16{}
	}
	clear(e.keyNumbers)
	e.keyNames = e.keyNames[:0]
	e.plan = e.plan[:0]
	e.params = e.params[:0]
	e.paramsJSON = append(e.paramsJSON[:0], '[')
	e.receipts = e.receipts[:0]
}

// addKey returns the key's number, which counts from 1 as Lua does.
func (e *Encoder) addKey(key Key) uint16 {
	number, found := e.keyNumbers[key]
	if !found {
		number = uint16(len(e.keyNumbers) + 1)
		e.keyNumbers[key] = number
		e.keyNames = key.appendName(e.keyNames, e.Prefix)
	}
	return number
}

// keys cuts the names, which all have the same length, out of one string.
func (e *Encoder) keys() []string {
	names := string(e.keyNames)
	keys := make([]string, len(e.keyNumbers))
	length := len(names) / len(keys)
	for i := range keys {
		keys[i] = names[i*length : (i+1)*length]
	}
	return keys
}

// addParams returns the number of the operation's parameters. It looks for equal ones only among
// the latest, which keeps a large batch linear. A miss costs the script a few microseconds.
func (e *Encoder) addParams(op *Op, age time.Duration) uint16 {
	const searched = 32
	params := agedParams{Params: op.Params, age: age}
	if e.Clock != nil {
		params.age = 0 // real time means nothing on a virtual clock
	}
	if op.Action != KeepReceipt {
		for number := len(e.params); number > max(len(e.params)-searched, 0); number-- {
			if e.params[number-1] == params {
				return uint16(number)
			}
		}
	}
	e.params = append(e.params, params)
	e.appendJSON(&params, op.Receipt)
	return uint16(len(e.params))
}

// appendJSON appends one object and a comma. Fields that have their default are left out.
func (e *Encoder) appendJSON(p *agedParams, receipt string) {
	e.paramsJSON = append(e.paramsJSON, '{')
	e.text("action", actionNames[p.Action])
	if p.Limit.Window > 0 {
		e.text("algorithm", algorithmNames[p.Limit.Algorithm])
		e.number("window", uint64(p.Limit.Window.Milliseconds()))
		e.number("count", p.Limit.Count)
		e.number("cost", p.Cost)
		e.signedNumber("max_used", p.maxUsed())
	}
	e.numberUnlessZero("burst", p.Limit.Burst)
	e.numberUnlessZero("months", uint64(p.Limit.Months))
	limit := &p.Limit
	switch {
	case limit.isAnchored() && limit.Zone == nil && limit.Months == 0:
		e.signedNumber("origin", limit.Anchor%limit.Window.Milliseconds())
	case limit.isAnchored():
		e.numbers("boundaries", limit.anchoredBoundaries(e.now().Add(-p.age)))
	case limit.Zone != nil:
		e.numbers("boundaries", limit.zoneBoundaries(e.now().Add(-p.age)))
	}
	e.numberUnlessZero("age", uint64(p.age.Milliseconds()))
	if p.Provisional {
		e.number("ceiling", p.Limit.Capacity()/2)
	}
	e.flag("other", p.Action >= KeepReceipt)
	e.flag("override", p.Override)
	e.flag("optional", p.Optional)
	e.flag("calendar", p.Calendar)
	e.flag("denied", p.Denied)
	e.flag("want_expiry", p.WantExpiry)
	if p.Action == Release || p.Action == KeepReceipt {
		e.number("charged_expiry", p.ChargedExpiry)
	}
	if p.Action == KeepReceipt {
		e.number("receipt_from", uint64(len(e.receipts)+1))
		e.receipts = append(e.receipts, receipt...)
		e.number("receipt_to", uint64(len(e.receipts)))
	}
	e.paramsJSON[len(e.paramsJSON)-1] = '}' // in place of the last comma
	e.paramsJSON = append(e.paramsJSON, ',')
}

func (e *Encoder) name(name string) {
	e.paramsJSON = append(e.paramsJSON, '"')
	e.paramsJSON = append(e.paramsJSON, name...)
	e.paramsJSON = append(e.paramsJSON, `":`...)
}

// text takes only the script's own names, which need no escaping.
func (e *Encoder) text(name, value string) {
	e.name(name)
	e.paramsJSON = append(e.paramsJSON, '"')
	e.paramsJSON = append(e.paramsJSON, value...)
	e.paramsJSON = append(e.paramsJSON, `",`...)
}

func (e *Encoder) number(name string, value uint64) { e.signedNumber(name, int64(value)) }

func (e *Encoder) signedNumber(name string, value int64) {
	e.name(name)
	e.paramsJSON = strconv.AppendInt(e.paramsJSON, value, 10)
	e.paramsJSON = append(e.paramsJSON, ',')
}

func (e *Encoder) numbers(name string, values [4]int64) {
	e.name(name)
	separator := byte('[')
	for _, value := range values {
		e.paramsJSON = strconv.AppendInt(append(e.paramsJSON, separator), value, 10)
		separator = ','
	}
	e.paramsJSON = append(e.paramsJSON, "],"...)
}

func (e *Encoder) numberUnlessZero(name string, value uint64) {
	if value != 0 {
		e.number(name, value)
	}
}

func (e *Encoder) flag(name string, value bool) {
	if value {
		e.name(name)
		e.paramsJSON = append(e.paramsJSON, "true,"...)
	}
}
