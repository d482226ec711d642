package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"
)

const schemaPath = "../../schema/limits.schema.json"

func TestSchemaHasTheLoadersFieldsAndChoices(t *testing.T) {
	var schema struct {
		Definitions map[string]struct {
			Properties map[string]json.RawMessage
			Enum       []string
		}
	}
	text, err := os.ReadFile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &schema); err != nil {
		t.Fatalf("%s: %v", schemaPath, err)
	}
	mappings := map[string]*allowedFields{
		"file": fileFields, "node": nodeFields, "limit": limitFields, "replaces": replacesFields,
		"key": keyFields, "route": routeFields, "guards": guardsFields, "penalty": penaltyFields, "deny_response": denyResponseFields,
	}
	for name, allowed := range mappings {
		if got := slices.Sorted(maps.Keys(schema.Definitions[name].Properties)); !slices.Equal(got, slices.Sorted(slices.Values(allowed.names))) {
			t.Errorf("%s has %v in the schema, and %v in the loader", name, got, allowed.names)
		}
	}
	if len(mappings) != len(limitFileMappings) {
		t.Errorf("%d kinds of mapping are compared, but the loader has %d", len(mappings), len(limitFileMappings))
	}
	for name, want := range map[string]string{
		"algorithm": fmt.Sprint(algorithms), "on_store_error": fmt.Sprint(policies), "cost": fmt.Sprint(costs), "key_kind": fmt.Sprint(keyKinds),
		"unit": fmt.Sprint(slices.Concat(unitNames, strings.Fields(strings.ToUpper(strings.Join(unitNames, " "))))),
	} {
		if got := fmt.Sprint(schema.Definitions[name].Enum); got != want {
			t.Errorf("%s is %s in the schema, and %s in the loader", name, got, want)
		}
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"../../config/limits.yaml", "testdata/problems/typos.yaml", "testdata/problems/counts.yaml", "testdata/problems/manifest.yaml",
		"testdata/problems/rates.yaml", "testdata/problems/patterns.yaml", "../../cmd/rls/testdata/site/limits.yaml"} {
		var doc any
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if err := yaml.Unmarshal(text, &doc); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if tree, _ := load(string(text)); (tree != nil) != (schema.Validate(doc) == nil) {
			t.Errorf("%s loads: %t; the schema says: %v", path, tree != nil, schema.Validate(doc))
		}
	}
}
