package admin

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"rls/internal/service"
)

// Error is the body of every answer that is not a success.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
	// Field names the part of the request that is wrong, as in set[0].expires.
	Field string `json:"field,omitempty"`
	// Problems has the first of the lines of an import that are wrong, and BadLines counts them all.
	Problems []LineProblem `json:"problems,omitempty"`
	BadLines int           `json:"bad_lines,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// badField returns the error for a mistake in one field of a request.
func badField(field, format string, args ...any) error {
	return &Error{Status: http.StatusBadRequest, Field: field, Message: fmt.Sprintf(format, args...)}
}

// blameField names the field if err is the service's verdict on a bad request. Other errors stay as they are.
func blameField(field string, err error) error {
	if !errors.Is(err, service.ErrBadRequest) {
		return err
	}
	return badField(field, "%s", strings.TrimPrefix(err.Error(), service.ErrBadRequest.Error()+": "))
}

// asError takes any error that is not the caller's mistake to mean that the service cannot answer now.
func asError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Status: http.StatusServiceUnavailable, Message: err.Error()}
}

func writeError(w http.ResponseWriter, err error) {
	answer := asError(err)
	writeJSON(w, answer.Status, answer)
}
