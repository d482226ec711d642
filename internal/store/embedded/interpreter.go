package embedded

import (
	"strconv"
	"strings"
	"sync"
	"time"

	luajson "github.com/alicebob/miniredis/v2/gopher-json"
	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"

	"rls/internal/limiter/script"
)

var compileScript = sync.OnceValues(func() (*lua.FunctionProto, error) {
	chunk, err := parse.Parse(strings.NewReader(script.Source), "script")
	if err != nil {
		return nil, err
	}
	return lua.Compile(chunk, "script")
})

// interpreter runs the script on miniredis's Lua, without the server around it. It keeps one Lua state
// for all runs, and its four commands work directly on the table. That saves a third of the CPU.
type interpreter struct {
	state *lua.LState
	// keys and now are those of the current run.
	keys *table
	now  time.Time
}

func newInterpreter() *interpreter {
	in := &interpreter{state: lua.NewState(lua.Options{SkipOpenLibs: true})}
	state := in.state
	lua.OpenBase(state)
	lua.OpenString(state)
	lua.OpenMath(state)
	luajson.Loader(state)
	state.SetGlobal("cjson", state.Get(-1))
	state.SetGlobal("redis", state.SetFuncs(state.NewTable(), map[string]lua.LGFunction{"call": in.call}))
	state.SetTop(0)
	return in
}

func (in *interpreter) run(request script.Request, keys *table, now func() time.Time) ([]any, error) {
	compiled, err := compileScript()
	if err != nil {
		return nil, err
	}
	in.keys = keys
	in.now = now()
	state := in.state
	state.SetGlobal("KEYS", in.list(request.Keys))
	state.SetGlobal("ARGV", in.list(request.Args))
	state.Push(state.NewFunctionFromProto(compiled))
	if err := state.PCall(0, 1, nil); err != nil {
		return nil, err
	}
	defer state.Pop(1)

	values := state.ToTable(-1)
	reply := make([]any, values.Len())
	for i := range reply {
		switch value := values.RawGetInt(i + 1).(type) {
		case lua.LNumber:
			reply[i] = int64(value)
		case lua.LString:
			reply[i] = string(value)
		}
	}
	return reply, nil
}

func (in *interpreter) list(texts []string) *lua.LTable {
	list := in.state.CreateTable(len(texts), 0)
	for _, text := range texts {
		list.Append(lua.LString(text))
	}
	return list
}

// call is redis.call. It returns nothing for a write, since the script does not read those replies.
func (in *interpreter) call(state *lua.LState) (results int) {
	switch command := state.CheckString(1); command {
	case "TIME":
		state.Push(in.list([]string{strconv.FormatInt(in.now.Unix(), 10), strconv.Itoa(in.now.Nanosecond() / 1000)}))
		return 1
	case "MGET":
		state.Push(in.mget(state))
		return 1
	case "PSETEX":
		ttl, err := strconv.ParseInt(state.CheckString(3), 10, 64)
		if err != nil {
			state.RaiseError("%v", err)
		}
		in.keys.set(state.CheckString(2), state.CheckString(4), in.now.Add(time.Duration(ttl)*time.Millisecond))
	case "DEL":
		in.keys.delete(state.CheckString(2))
	default:
		state.RaiseError("unknown command %s", command)
	}
	return 0
}

func (in *interpreter) mget(state *lua.LState) *lua.LTable {
	values := state.CreateTable(state.GetTop()-1, 0)
	for i := 2; i <= state.GetTop(); i++ {
		if value, found := in.keys.get(state.CheckString(i)); found {
			values.Append(lua.LString(value))
		} else {
			values.Append(lua.LFalse)
		}
	}
	return values
}

func (*interpreter) isWornOut() bool { return false }

func (in *interpreter) close() { in.state.Close() }
