// Package openapi holds the one document that describes every call under /v1, on whichever port.
package openapi

import (
	_ "embed" // for the document
	"net/http"
)

// Path is where the document is served.
const Path = "/v1/openapi.json"

//go:embed openapi.json
var document []byte

// Serve answers with the document.
func Serve(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(document) // Write fails only if the client has disconnected.
}
