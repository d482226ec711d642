package store

import (
	"context"
	"errors"
)

// Script is a Lua script other than the counting script. It always has the same keys, which are on one server,
// and returns a flat list of strings, which every proxy can pass on.
type Script struct {
	Source string
	// Keys are the names of its keys, after the store's prefix.
	Keys []string
}

// ScriptRunner runs such scripts. It may run one twice after a lost reply, so that must do no harm.
type ScriptRunner interface {
	RunScript(ctx context.Context, script *Script, args []string) ([]string, error)
}

// ErrScriptRefused is wrapped by an error that trying again will not cure, such as a missing right.
var ErrScriptRefused = errors.New("the server refuses the script")
