package server

import (
	"bytes"
	"slices"
	"testing"
	"testing/synctest"

	"golang.org/x/net/http2"

	"rls/internal/testenv"
)

func TestResetIsSeenHoweverTheBytesAreSplit(t *testing.T) {
	var wire bytes.Buffer
	wire.WriteString(http2.ClientPreface)
	frames := http2.NewFramer(&wire, nil)
	testenv.Must(t, frames.WriteSettings())
	testenv.Must(t, frames.WriteRSTStream(1, http2.ErrCodeCancel))
	resetOfStream3 := []byte{0, 0, 4, byte(http2.FrameRSTStream), 0, 0, 0, 0, 3, 0, 0, 0, 8}
	testenv.Must(t, frames.WriteData(3, true, resetOfStream3))
	testenv.Must(t, frames.WriteRSTStream(5, http2.ErrCodeNo))

	for size := 1; size <= wire.Len(); size++ {
		synctest.Test(t, func(t *testing.T) {
			watch := &resetWatch{skip: len(http2.ClientPreface)}
			var undone [6]bool
			watch.update(1, func() { undone[1] = true })
			watch.update(3, func() { undone[3] = true })
			for chunk := range slices.Chunk(wire.Bytes(), size) {
				watch.scan(chunk)
			}
			watch.update(5, func() { undone[5] = true })
			synctest.Wait()
			if want := [6]bool{1: true, 5: true}; undone != want {
				t.Errorf("in reads of %d bytes, got %v, want %v", size, undone, want)
			}
		})
	}
}
