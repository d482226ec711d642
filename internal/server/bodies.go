package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// smallBodySize is the size up to which a body of /json is read without waiting for memory.
	smallBodySize = 32 << 10
	// largeBodyBytes bounds the larger bodies that are being read or decided, all together.
	largeBodyBytes = 4 * maxCallSize
	// largeBodyWait is how long a large body waits for its share of largeBodyBytes.
	largeBodyWait = 2 * time.Second
)

var errTooManyLargeBodies = errors.New("too many large calls are in progress")

// bodyBudget bounds the memory of HTTP bodies. Unfinished large bodies can keep other large ones out until they
// time out, but not small ones.
type bodyBudget struct {
	bytes *semaphore.Weighted
}

func newBodyBudget() bodyBudget { return bodyBudget{bytes: semaphore.NewWeighted(largeBodyBytes)} }

// read returns a request's body. The caller must call release when it is done with it, even after an error.
func (b bodyBudget) read(w http.ResponseWriter, r *http.Request) (text []byte, release func(), err error) {
	release = func() {}
	body := http.MaxBytesReader(w, r.Body, maxCallSize)
	start, err := io.ReadAll(io.LimitReader(body, smallBodySize+1))
	if err != nil || len(start) <= smallBodySize {
		return start, release, err
	}

	size := int64(maxCallSize)
	if r.ContentLength >= 0 {
		size = min(size, r.ContentLength)
	}
	ctx, cancel := context.WithTimeout(r.Context(), largeBodyWait)
	defer cancel()
	if b.bytes.Acquire(ctx, size) != nil {
		w.Header().Set("Connection", "close") // Otherwise net/http would wait for more of the body before it answers.
		return nil, release, errTooManyLargeBodies
	}
	// With bytes.MinRead to spare, the buffer never grows.
	whole := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	whole.Write(start)
	_, err = whole.ReadFrom(body)
	return whole.Bytes(), func() { b.bytes.Release(size) }, err
}
