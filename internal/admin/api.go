package admin

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"rls/internal/openapi"
)

// The paths of the API. A call about one client takes it in the body of a POST. Its value may hold any text, and may
// be a secret that must stay out of the access logs of proxies.
const (
	statusPath  = "/v1/status"
	rulesPath   = "/v1/rules"
	explainPath = "/v1/explain"
	inspectPath = "/v1/counters/inspect"
	resetPath   = "/v1/counters/reset"
	listPath    = "/v1/clients"
	showPath    = "/v1/clients/show"
	changePath  = "/v1/clients/change"
	exportPath  = "/v1/clients/export"
	importPath  = "/v1/clients/import"
)

// MaxBodyBytes bounds the body of a request.
const MaxBodyBytes = 1 << 20

// callTimeout ends a call early enough that its error is written within the server's write timeout.
const callTimeout = 20 * time.Second

func (o Options) apiRoutes() http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, handler http.HandlerFunc) {
		mux.Handle(method+" "+path, handler)
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", method)
			writeError(w, &Error{Status: http.StatusMethodNotAllowed, Message: "call " + path + " with " + method})
		})
	}
	route(http.MethodGet, openapi.Path, openapi.Serve)
	route(http.MethodGet, statusPath, jsonHandler(o.status))
	route(http.MethodGet, rulesPath, jsonHandler(o.rules))
	route(http.MethodPost, explainPath, jsonHandler(withBody(o.explain)))
	route(http.MethodPost, inspectPath, jsonHandler(withBody(o.inspect)))
	route(http.MethodPost, resetPath, jsonHandler(withBody(o.reset)))
	route(http.MethodGet, listPath, jsonHandler(o.list))
	route(http.MethodPost, showPath, jsonHandler(withBody(o.show)))
	route(http.MethodPost, changePath, jsonHandler(withBody(o.change)))
	route(http.MethodGet, exportPath, o.export)
	route(http.MethodPost, importPath, jsonHandler(o.importBatch))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, &Error{Status: http.StatusNotFound, Message: "there is no such call; " + openapi.Path + " lists them"})
	})
	return mux
}

// jsonHandler serves the result or the error of handle as JSON.
func jsonHandler[T any](handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		r = r.WithContext(ctx)
		r.Body = http.MaxBytesReader(w, r.Body, MaxBodyBytes)
		result, err := handle(r)
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, result)
	}
}

// withBody decodes the request's body, and passes it to handle.
func withBody[In, Out any](handle func(context.Context, In) (Out, error)) func(*http.Request) (Out, error) {
	return func(r *http.Request) (Out, error) {
		var none Out
		body, err := readBody(r)
		if err != nil {
			return none, err
		}
		var input In
		if err := decodeStrictly(body, &input); err != nil {
			return none, err
		}
		return handle(r.Context(), input)
	}
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = newEncoder(w).Encode(value) // Encode fails only if the client has disconnected.
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}
