// Package golden compares a test's output with a file. RLS_TEST_UPDATE=1 rewrites the files.
package golden

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Equal fails the test unless the content of the file at path equals got.
func Equal(t *testing.T, path, got string) {
	t.Helper()
	if os.Getenv("RLS_TEST_UPDATE") != "" {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs (-file +got); if that is meant, run the test with RLS_TEST_UPDATE=1:\n%s", path, diff)
	}
}
