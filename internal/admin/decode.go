package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"rls/internal/suggest"
)

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, &Error{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("the body has more than %d bytes", MaxBodyBytes)}
	}
	if err != nil {
		return nil, badField("", "the body could not be read: %v", err)
	}
	return bytes.TrimPrefix(body, []byte("\uFEFF")), nil
}

// decodeStrictly decodes one JSON object. It refuses an unknown field, because a misspelt expiry would otherwise
// make a ban permanent.
func decodeStrictly(text []byte, into any) error {
	if !utf8.Valid(text) {
		return badField("", "the text is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		if len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
			return badField("", "there is more text after the JSON object")
		}
		return nil
	}
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrongType.Field == "" {
			return badField("", "this is a JSON %s, and not an object", wrongType.Value)
		}
		field := withoutGoNames(wrongType.Field)
		return badField(field, "%s must be %s, and is a JSON %s", field, jsonTypeOf(wrongType.Type), wrongType.Value)
	}
	// encoding/json has no type for this error.
	if quoted, isUnknown := strings.CutPrefix(err.Error(), "json: unknown field "); isUnknown {
		field := strings.Trim(quoted, `"`)
		return badField(field, "there is no field %s", suggest.Quote(field))
	}
	return badField("", "this is not a whole JSON object: %v", err)
}

// withoutGoNames removes the names of embedded structs from the path of a field. Only they have capitals.
func withoutGoNames(path string) string {
	isGoName := func(name string) bool { return name != strings.ToLower(name) }
	return strings.Join(slices.DeleteFunc(strings.Split(path, "."), isGoName), ".")
}

func jsonTypeOf(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	default:
		return "a number"
	}
}

// readQuery returns a request's query, which may have only the parameters named.
func readQuery(r *http.Request, names ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badField("", "the query is malformed: %v", err)
	}
	for name, values := range query {
		if !slices.Contains(names, name) {
			return nil, badField(name, "there is no parameter %s%s", suggest.Quote(name), suggest.Hint(name, names))
		}
		if len(values) > 1 {
			return nil, badField(name, "%s is given twice", name)
		}
	}
	return query, nil
}

// boolParameter returns false for a parameter that is absent.
func boolParameter(query url.Values, name string) (bool, error) {
	if !query.Has(name) {
		return false, nil
	}
	value, err := strconv.ParseBool(query.Get(name))
	if err != nil {
		return false, badField(name, "%s must be true or false", name)
	}
	return value, nil
}
