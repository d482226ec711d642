package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"rls/internal/testenv"
)

func oneRule(key string, count int) string {
	return fmt.Sprintf("domain: edge\ndescriptors: [{key: %s, rate_limit: {unit: day, requests_per_unit: %d}}]\n", key, count)
}

// watchedDir is a directory that a Watcher polls on synctest's virtual clock.
type watchedDir struct {
	*testing.T
	dir     string
	hangUp  chan os.Signal
	updates chan Update
}

func watch(t *testing.T, prepare func(*watchedDir), test func(*watchedDir)) {
	synctest.Test(t, func(t *testing.T) {
		w := &watchedDir{T: t, dir: t.TempDir(), hangUp: make(chan os.Signal), updates: make(chan Update, 100)}
		prepare(w)
		watcher := Watcher{Files: Files{Path: w.dir}, Defaults: StandardDefaults}
		if first := watcher.Load(); first.Tree == nil {
			t.Fatal(first.Problems)
		}
		go watcher.Run(t.Context(), w.hangUp, func(u Update) { w.updates <- u })
		time.Sleep(time.Millisecond) // The offset keeps test steps from coinciding with a poll.
		test(w)
	})
}

func oneFile(w *watchedDir) { w.write("a.yaml", oneRule("a", 1)) }

func (w *watchedDir) write(name, text string) { testenv.WriteFile(w, filepath.Join(w.dir, name), text) }

func (w *watchedDir) remove(name string) { testenv.Must(w, os.Remove(filepath.Join(w.dir, name))) }

// expectUpdates waits for d and checks all the updates that arrived. Each item of want is the outline of the rules
// for a successful update, or a part of the error for a failed one.
func (w *watchedDir) expectUpdates(d time.Duration, want ...string) {
	w.Helper()
	time.Sleep(d)
	synctest.Wait()
	if len(w.updates) != len(want) {
		w.Fatalf("%d updates, want %d", len(w.updates), len(want))
	}
	for _, text := range want {
		update := <-w.updates
		if update.Tree == nil {
			if !strings.Contains(update.Problems.String(), text) {
				w.Fatalf("the update failed with %q, want %q", update.Problems, text)
			}
		} else if got := outline(update.Tree); got != text {
			w.Fatalf("the update has the rules %q, want %q", got, text)
		}
	}
}

func TestChangeAppliesOnceWithinTwoSeconds(t *testing.T) {
	watch(t, oneFile, func(w *watchedDir) {
		w.write("a.yaml", oneRule("a", 1))
		w.expectUpdates(time.Minute)
		w.write("a.yaml", oneRule("a", 2))
		w.expectUpdates(2*time.Second, "edge a: 2 per day")
		w.write("a.yaml", "domain: edge\ndescriptor: []")
		w.expectUpdates(time.Minute, "a.yaml:2:1: unknown field")
		w.write("a.yaml", oneRule("a", 3))
		w.hangUp <- syscall.SIGHUP
		w.expectUpdates(0, "edge a: 3 per day")
		w.expectUpdates(time.Minute)
	})
}

func TestEditorsAndHalfWrittenFilesChangeNothing(t *testing.T) {
	watch(t, oneFile, func(w *watchedDir) {
		for _, name := range []string{".a.yaml.swp", "a.yaml~", "#a.yaml#", "a.yaml.bak", "4913", "a_test.yaml", ".git/config"} {
			w.write(name, "not limits")
		}
		w.remove("a.yaml")
		w.expectUpdates(550 * time.Millisecond)
		w.write("a.yaml", "domain: edge\n")
		w.expectUpdates(500 * time.Millisecond)
		w.write("a.yaml", oneRule("a", 2))
		w.expectUpdates(2*time.Second, "edge a: 2 per day")
	})
}

func TestSecondFileThatIsEmptyAtFirst(t *testing.T) {
	watch(t, oneFile, func(w *watchedDir) {
		w.write("more/b", "")
		w.expectUpdates(5*time.Second, "the file is empty")
		w.write("more/b", oneRule("b", 2))
		w.expectUpdates(2*time.Second, "edge a: 1 per day\nedge b: 2 per day")
	})
}

func TestDeletedFileTakesItsLimitsUnlessNoneWouldBeLeft(t *testing.T) {
	watch(t, func(w *watchedDir) {
		oneFile(w)
		w.write("b.yaml", oneRule("b", 2))
		w.write("keys.yaml", "domain: edge")
	}, func(w *watchedDir) {
		w.remove("a.yaml")
		w.expectUpdates(2*time.Second, "edge b: 2 per day")
		w.remove("b.yaml")
		w.expectUpdates(2*time.Second, "no limit would be left")
		w.remove("keys.yaml")
		w.expectUpdates(2*time.Second, "no limit files")
	})
}

func TestConfigMapSwaps(t *testing.T) {
	publish := func(w *watchedDir, count int) {
		copyName := fmt.Sprint("..2027_01_02_", count)
		w.write(copyName+"/config.yaml", oneRule("a", count))
		testenv.Must(w, os.Symlink(copyName, filepath.Join(w.dir, "..data_tmp")))
		testenv.Must(w, os.Rename(filepath.Join(w.dir, "..data_tmp"), filepath.Join(w.dir, "..data")))
		testenv.Must(w, os.RemoveAll(filepath.Join(w.dir, fmt.Sprint("..2027_01_02_", count-1))))
	}
	watch(t, func(w *watchedDir) {
		publish(w, 1)
		testenv.Must(w, os.Symlink("..data/config.yaml", filepath.Join(w.dir, "config.yaml")))
	}, func(w *watchedDir) {
		for count := 2; count <= 4; count++ {
			publish(w, count)
			w.expectUpdates(2*time.Second, fmt.Sprintf("edge a: %d per day", count))
		}
	})
}

func TestStemAndLinks(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"config.yaml", "config/a", "configured.yaml", "other/b"} {
		testenv.WriteFile(t, filepath.Join(dir, name), "")
	}
	testenv.Must(t, os.Symlink(".", filepath.Join(dir, "config", "loop")))
	paths, err := Files{Path: dir, Stem: "config"}.List()
	testenv.Must(t, err)
	got := strings.ReplaceAll(fmt.Sprint(paths), dir, "")
	if want := "[/config/a /config.yaml]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFileThatWouldBeSkippedIsAnError(t *testing.T) {
	for want, spoil := range map[string]func(dir string){
		"gone.yaml: this link points to nothing": func(dir string) {
			testenv.Must(t, os.Symlink("nowhere", filepath.Join(dir, "gone.yaml")))
		},
		"load_test.yaml: this file has limits": func(dir string) {
			testenv.WriteFile(t, filepath.Join(dir, "load_test.yaml"), oneRule("b", 1))
		},
	} {
		dir := t.TempDir()
		testenv.WriteFile(t, filepath.Join(dir, "limits.yaml"), oneRule("a", 1))
		spoil(dir)
		watcher := Watcher{Files: Files{Path: dir, MayBeEmpty: true}, Defaults: StandardDefaults}
		update := watcher.Load()
		if update.Tree != nil || update.NoFiles || !strings.Contains(update.Problems.String(), want) {
			t.Errorf("got %+v, want the error %q", update, want)
		}
	}
}
