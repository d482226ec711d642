// Package script is the Lua script that does all counting, and the Go side of its protocol.
// README.md in this folder describes that protocol and the forms in which counters are stored.
package script

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"strings"
)

//go:embed lua
var luaFiles embed.FS

// Source is the script. Its parts are joined in this order, and each can use those before it.
var Source = join("prelude", "encoding", "calendar", "log", "log_edit", "bucket", "keys", "other", "main")

// SHA is the name by which EVALSHA knows the script.
var SHA = sha1Hex(Source)

func join(parts ...string) string {
	var source strings.Builder
	for _, part := range parts {
		text, err := luaFiles.ReadFile("lua/" + part + ".lua")
		if err != nil {
			panic(err)
		}
		source.Write(text)
	}
	return source.String()
}

func sha1Hex(text string) string {
	sum := sha1.Sum([]byte(text))
	return hex.EncodeToString(sum[:])
}
