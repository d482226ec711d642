package app

import (
	"errors"
	"strings"

	"rls/internal/secret"
)

// tokens are the bearer tokens of a server. Each is empty if it is not set.
type tokens struct{ caller, admin string }

func (o TokenOptions) readTokens() (tokens, error) {
	caller, callerErr := readSecret(o.Token, o.TokenFile)
	admin, adminErr := readSecret(o.AdminToken, o.AdminTokenFile)
	if admin != "" && admin == caller {
		return tokens{}, errors.New("--admin-token is the same as --token, so every caller could use the admin port; choose another")
	}
	return tokens{caller: caller, admin: admin}, errors.Join(callerErr, adminErr)
}

// ReadAdminPortToken returns the token that a command presents to the admin port, or "" if there is none.
func (o TokenOptions) ReadAdminPortToken() (string, error) {
	token, err := readSecret(o.AdminToken, o.AdminTokenFile)
	if token != "" || err != nil {
		return token, err
	}
	return readSecret(o.Token, o.TokenFile)
}

// readSecret returns the content of the file at path, or text if path is empty.
func readSecret(text, path string) (string, error) {
	if path == "" {
		return strings.TrimSpace(text), nil
	}
	return secret.ReadFile(path)
}
