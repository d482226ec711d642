// Package secret reads passwords and tokens from files.
package secret

import (
	"fmt"
	"os"
	"strings"
)

const byteOrderMark = "\uFEFF"

// ReadFile returns the text of a file without the white space and byte order mark that editors add. It
// rejects an empty file, because an empty secret would silently turn a protection off.
func ReadFile(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text := strings.TrimSpace(strings.TrimPrefix(string(content), byteOrderMark))
	if text == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return text, nil
}
