package model

import (
	"fmt"
	"maps"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// override is an entry of typed_per_filter_config, with any FilterConfig around it removed.
type override struct {
	at       descriptors.Position
	disabled bool
	// config is nil if the entry only turns its filter on or off, or has a type that the model does not look into.
	config proto.Message
}

// level holds the overrides of a route configuration, a virtual host, a route or a weighted cluster, by filter name.
type level map[string]override

// levels are the levels that apply to a route, from the most specific to the least.
type levels []level

// under returns the levels of something that lies within ls, and has a level of its own.
func (ls levels) under(own level) levels {
	if len(own) == 0 {
		return ls
	}
	return slices.Concat(levels{own}, ls)
}

// runs reports whether a filter runs. The most specific entry under its name decides, and any entry that does not turn
// it off turns it on. If it does not run, offAt is the position of what turns it off.
func (ls levels) runs(f *httpFilter) (runs bool, offAt descriptors.Position) {
	for _, l := range ls {
		if o, ok := l[f.name]; ok {
			return !o.disabled, o.at
		}
	}
	return !f.disabled, f.at
}

// overridesOf returns a filter's per-route settings, from the most specific to the least.
func overridesOf[M proto.Message](ls levels, f *httpFilter) []M {
	var found []M
	for _, l := range ls {
		if typed, ok := l[f.name].config.(M); ok {
			found = append(found, typed)
		}
	}
	return found
}

// effective returns the configuration that applies to a filter whose per-route settings replace its own.
func effective[M proto.Message](ls levels, f *httpFilter, own M) M {
	return append(overridesOf[M](ls, f), own)[0]
}

// overrideUse records whether any chain has a filter for an override.
type overrideUse struct {
	StrayOverride
	used bool
}

// level reads a typed_per_filter_config for a chain with these filters.
func (b *builder) level(written map[string]*anypb.Any, where listPlace, filters []*httpFilter) level {
	if len(written) == 0 {
		return nil
	}
	l := make(level, len(written))
	for _, key := range slices.Sorted(maps.Keys(written)) {
		packed := written[key]
		o := override{at: b.At(packed), config: b.Unpack(packed)}
		if wrapper, ok := o.config.(*routev3.FilterConfig); ok {
			o.disabled = wrapper.GetDisabled()
			o.config = nil
			if !o.disabled {
				o.config = b.Unpack(wrapper.GetConfig())
			}
			if !o.disabled && wrapper.GetConfig() == nil {
				b.refuse(o.at, "Envoy refuses a FilterConfig that has no config; to turn the filter on, add config: {}")
			}
		}
		l[key] = o

		switch typed := o.config.(type) {
		case *ratelimitv3.RateLimitPerRoute:
			b.validate(typed)
			why := whyStray(key, "ratelimit", filters)
			b.addList(typed, typed.GetRateLimits(), where, why)
			if len(typed.GetRateLimits()) == 0 {
				b.recordUse(packed, why)
			}
		case *extprocv3.ExtProcPerRoute:
			b.recordUse(packed, whyStray(key, "ext_proc", filters))
		case *ratelimitv3.RateLimit:
			b.refuse(o.at, "Envoy refuses the filter's own type here; change the type to RateLimitPerRoute")
		}
	}
	return l
}

// whyStray says why no filter of a kind reads the override under key. It returns "" if one does.
func whyStray(key, kind string, filters []*httpFilter) string {
	var names []string
	for _, f := range filters {
		if f.kind == kind {
			names = append(names, f.name)
		}
	}
	if slices.Contains(names, key) {
		return ""
	}
	return fmt.Sprintf("its key in typed_per_filter_config is %q, and no %s filter has that name%s", key, kind, suggest.Hint(key, names))
}

func (b *builder) recordUse(packed *anypb.Any, whyStray string) {
	use := b.overrides[packed]
	if use == nil {
		use = &overrideUse{StrayOverride: StrayOverride{At: b.At(packed), Why: whyStray}}
		b.overrides[packed] = use
		b.overrideOrder = append(b.overrideOrder, use)
	}
	if whyStray == "" {
		use.used = true
	}
}

func (b *builder) collectStrayOverrides() {
	for _, use := range b.overrideOrder {
		if !use.used {
			b.model.StrayOverrides = append(b.model.StrayOverrides, use.StrayOverride)
		}
	}
}
