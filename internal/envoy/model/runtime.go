package model

import (
	"cmp"
	"math"
	"strconv"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

// runtime holds the runtime values that a bootstrap sets in its static layers.
type runtime struct {
	// values is nil if no bootstrap was given.
	values map[string]*structpb.Value
	// canChange is set if the bootstrap has a layer whose values are somewhere else.
	canChange bool
}

func newRuntime(bootstrap *bootstrapv3.Bootstrap) runtime {
	if bootstrap == nil {
		return runtime{}
	}
	r := runtime{values: map[string]*structpb.Value{}}
	for _, layer := range bootstrap.GetLayeredRuntime().GetLayers() {
		r.add("", layer.GetStaticLayer())
		if layer.GetDiskLayer() != nil || layer.GetRtdsLayer() != nil {
			r.canChange = true
		}
	}
	return r
}

// add stores the values of a layer. The names of nested mappings are joined with dots.
func (r runtime) add(prefix string, layer *structpb.Struct) {
	for name, value := range layer.GetFields() {
		r.values[prefix+name] = value
		r.add(prefix+name+".", value.GetStructValue())
	}
}

// mayBeOn reports whether a feature that is off by default is on, or could be in a bootstrap that was not given.
func (r runtime) mayBeOn(feature string) bool {
	value := r.values[feature]
	return r.values == nil || value.GetBoolValue() || value.GetStringValue() == "true"
}

// allowsDeprecated reports whether Envoy may accept a deprecated field that it refuses by default.
func (r runtime) allowsDeprecated(field string) bool {
	return r.mayBeOn("envoy.deprecated_features:"+field) || r.mayBeOn("envoy.features.enable_all_deprecated_features")
}

// percent returns the share under a key that holds a percentage and is 100 by default.
func (r runtime) percent(key string) Share {
	share := Share{Fraction: 1, Setting: "the runtime key " + key}
	if number, ok := r.wholeNumber(key); ok {
		share.Fraction = min(number/100, 1)
	}
	return share
}

// wholeNumber reads a key as Envoy does: a number may be in quotes, its fraction is dropped, and a negative one is ignored.
func (r runtime) wholeNumber(key string) (number float64, ok bool) {
	switch value := r.values[key].GetKind().(type) {
	case *structpb.Value_NumberValue:
		return math.Floor(value.NumberValue), value.NumberValue >= 0
	case *structpb.Value_StringValue:
		parsed, err := strconv.ParseFloat(value.StringValue, 64)
		return math.Floor(parsed), err == nil && parsed >= 0
	}
	return 0, false
}

var denominators = map[string]float64{"HUNDRED": 100, "TEN_THOUSAND": 10_000, "MILLION": 1_000_000}

// fraction returns the share that a field sets, unless the runtime overrides it.
func (r runtime) fraction(field string, setting *corev3.RuntimeFractionalPercent) Share {
	key := setting.GetRuntimeKey()
	if _, ok := r.wholeNumber(key); ok {
		return r.percent(key)
	}
	if value := r.values[key].GetStructValue(); value != nil {
		fields := value.GetFields()
		denominator := cmp.Or(denominators[fields["denominator"].GetStringValue()], 100)
		return Share{Fraction: min(fields["numerator"].GetNumberValue()/denominator, 1), Setting: "the runtime key " + key}
	}
	return Share{Fraction: fractionOf(setting.GetDefaultValue()), Setting: field}
}

// fractionOrPercent returns the share that a field sets or, if the field is absent, the share under a runtime key.
func (r runtime) fractionOrPercent(field string, setting *corev3.RuntimeFractionalPercent, key string) Share {
	if setting == nil {
		return r.percent(key)
	}
	return r.fraction(field, setting)
}

func fractionOf(percent *typev3.FractionalPercent) float64 {
	return min(float64(percent.GetNumerator())/cmp.Or(denominators[percent.GetDenominator().String()], 100), 1)
}
