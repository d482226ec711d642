package app

import (
	"strings"

	"rls/internal/secret"
)

// ReadToken returns the bearer token, or "" if there is none.
func (o TokenOptions) ReadToken() (string, error) { return readSecret(o.Token, o.TokenFile) }

// readSecret returns the content of the file at path, or text if path is empty.
func readSecret(text, path string) (string, error) {
	if path == "" {
		return strings.TrimSpace(text), nil
	}
	return secret.ReadFile(path)
}
