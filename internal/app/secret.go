package app

import (
	"fmt"
	"os"
	"strings"
)

// ReadToken returns the bearer token, or "" if there is none.
func (o TokenOptions) ReadToken() (string, error) { return readSecret(o.Token, o.TokenFile) }

// readSecret returns the content of the file at path, or text if path is empty.
func readSecret(text, path string) (string, error) {
	if path == "" {
		return strings.TrimSpace(text), nil
	}
	return readSecretFile(path)
}

// readSecretFile rejects an empty file, because an empty secret would silently turn a protection off.
func readSecretFile(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	const byteOrderMark = "\uFEFF"
	secret := strings.TrimSpace(strings.TrimPrefix(string(content), byteOrderMark))
	if secret == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return secret, nil
}
