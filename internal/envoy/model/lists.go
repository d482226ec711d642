package model

import (
	"cmp"
	"fmt"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"rls/internal/descriptors"
)

// listPlace says where a rate_limits list is written.
type listPlace struct {
	// typed is set for a list in a filter or a RateLimitPerRoute. Envoy reads those with other code than the lists of
	// routes and virtual hosts: it uses hits_addend, and refuses stage and disable_key.
	typed   bool
	onRoute bool
}

var (
	inFilter         = listPlace{typed: true}
	inSharedOverride = listPlace{typed: true}
	inRouteOverride  = listPlace{typed: true, onRoute: true}
	inHost           = listPlace{}
	inRoute          = listPlace{onRoute: true}
)

// list is a rate_limits field that is not empty.
type list struct {
	at          descriptors.Position
	typed       bool
	descriptors []*Descriptor
	// byFilter caches the descriptors that each filter takes from the list.
	byFilter map[*httpFilter][]*Descriptor
	// withheld is the first reason for which a filter did not send the list on some route.
	withheld *Reason
	// unused says why no filter would look at the list. It is the explanation if there is no other.
	unused      string
	usedLocally bool
}

// addList records the list that owner has, unless it is empty or already recorded.
func (b *builder) addList(owner proto.Message, items []*routev3.RateLimit, where listPlace, unused string) {
	if len(items) == 0 || b.lists[owner] != nil {
		return
	}
	l := &list{at: b.At(items[0]), typed: where.typed, byFilter: map[*httpFilter][]*Descriptor{}, unused: cmp.Or(unused, "no route uses its list")}
	for _, item := range items {
		l.descriptors = append(l.descriptors, b.descriptor(item, where))
	}
	b.lists[owner] = l
	b.listOrder = append(b.listOrder, l)
}

func (b *builder) descriptor(written *routev3.RateLimit, where listPlace) *Descriptor {
	d := b.descriptors[written]
	if d != nil {
		return d
	}
	d = &Descriptor{At: b.At(written), Config: written, OnRoute: where.onRoute, OnStreamDone: written.GetApplyOnStreamDone(), HasLimit: written.GetLimit() != nil}
	for _, action := range written.GetActions() {
		d.Actions = append(d.Actions, b.action(action))
	}
	if where.typed {
		d.Cost = written.GetHitsAddend()
		b.validateTyped(written)
	} else {
		// The owner of a typed list has been validated together with its items.
		b.validate(written)
	}
	b.descriptors[written] = d
	b.model.Descriptors = append(b.model.Descriptors, d)
	return d
}

func (b *builder) validateTyped(written *routev3.RateLimit) {
	if written.GetStage() != nil || written.GetDisableKey() != "" {
		b.refuse(b.At(written), "Envoy refuses stage and disable_key in the rate_limits of a filter or a RateLimitPerRoute; remove them")
	}
	cost := written.GetHitsAddend()
	if cost != nil && (cost.GetNumber() == nil) == (cost.GetFormat() == "") {
		b.refuse(b.At(cost), "Envoy refuses this hits_addend; give it either a number or a format")
	}
}

// take returns the descriptors of a list that a filter sends, and marks them as sent.
func (b *builder) take(l *list, f *httpFilter, domain string, all []*httpFilter) []*Descriptor {
	taken, cached := l.byFilter[f]
	if cached {
		return taken
	}
	for _, d := range l.descriptors {
		stage := d.Config.GetStage().GetValue()
		inStage := func(f *httpFilter) bool {
			typed, ok := f.config.(*ratelimitv3.RateLimit)
			return ok && (l.typed || typed.GetStage() == stage)
		}
		enabled := Share{Fraction: 1}
		if key := d.Config.GetDisableKey(); key != "" {
			enabled = b.runtime.percent("ratelimit." + key + ".http_filter_enabled")
		}
		switch {
		case !slices.ContainsFunc(all, inStage):
			d.Withheld = &Reason{Why: fmt.Sprintf("it is for stage %d, and no filter has that stage", stage), Domain: domain}
		case !inStage(f):
			// Another filter sends it.
		case enabled.Fraction == 0:
			d.Withheld = &Reason{Why: enabled.Setting + " turns it off", Domain: domain, Switch: true}
		default:
			d.sent = true
			d.Enabled = enabled
			taken = append(taken, d)
		}
	}
	l.byFilter[f] = taken
	return taken
}

// withhold records why a filter does not send some lists on a route. Nil lists are skipped.
func withhold(reason Reason, lists ...*list) {
	for _, l := range lists {
		if l != nil && l.withheld == nil {
			l.withheld = &reason
		}
	}
}

// explainWithheld gives a reason to each descriptor that is never sent, and to no other. With EnvoyFilters a descriptor
// can be in several lists, and a list that a filter looked at has the better reason.
func (b *builder) explainWithheld() {
	for _, l := range b.listOrder {
		for _, d := range l.descriptors {
			d.Withheld = cmp.Or(d.Withheld, l.withheld)
			d.UsedLocally = d.UsedLocally || l.usedLocally
		}
	}
	for _, l := range b.listOrder {
		for _, d := range l.descriptors {
			if d.sent {
				d.Withheld = nil
			} else if d.Withheld == nil {
				d.Withheld = &Reason{Why: l.unused}
			}
		}
	}
}
