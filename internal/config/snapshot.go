package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rlsconfig "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"rls/internal/descriptors"
)

// resourceSet holds xDS resources by name. A resource with no name goes by its domain, so several can share one.
type resourceSet map[string][]*rlsconfig.RateLimitConfig

func resourceName(resource *rlsconfig.RateLimitConfig) string {
	return cmp.Or(resource.GetName(), resource.GetDomain())
}

// sorted returns the resources in an order that does not depend on the order in which they were sent.
func (s resourceSet) sorted() []*rlsconfig.RateLimitConfig {
	var resources []*rlsconfig.RateLimitConfig
	for _, name := range slices.Sorted(maps.Keys(s)) {
		resources = append(resources, s[name]...)
	}
	return resources
}

// snapshot is the content of one response of a management server.
type snapshot struct {
	version   string
	resources resourceSet
	// unreadable has an error if the snapshot must be refused as a whole. A resource that cannot be decoded has
	// no name, so its last good version could not be found.
	unreadable Problems
	// digest identifies a snapshot that is sent again, whatever the order of its resources.
	digest uint64
}

func decodeSnapshot(response *discovery.DiscoveryResponse) snapshot {
	s := snapshot{version: response.GetVersionInfo(), resources: resourceSet{}, digest: xxhash.Sum64String(response.GetVersionInfo())}
	size := 0
	for i, packed := range response.GetResources() {
		encoded := packed.GetValue()
		size += len(encoded)
		resource := new(rlsconfig.RateLimitConfig)
		if err := packed.UnmarshalTo(resource); err != nil {
			s.unreadable = append(s.unreadable, FileProblem(fmt.Sprintf("xDS resource %d", i+1), err))
		} else {
			name := resourceName(resource)
			s.resources[name] = append(s.resources[name], resource)
			// A server may encode the maps in metadata in a new order each time. What was decoded can be encoded.
			encoded, _ = proto.MarshalOptions{Deterministic: true}.Marshal(resource)
		}
		s.digest += xxhash.Sum64(encoded)
	}
	if size > maxFileSize {
		s.unreadable = Problems{{Position: descriptors.Position{File: "xDS"}, Message: "the snapshot is too large: the most is 32 MiB"}}
	}
	return s
}

// snapshotLoader compiles successive snapshots. It refuses an invalid resource alone, and keeps that resource's last
// good version, so that one team's mistake does not freeze or drop the limits of the others.
type snapshotLoader struct {
	defaults Defaults
	// inForce is nil until a snapshot has been applied.
	inForce resourceSet
	// pending has the resources that were invalid in the first snapshot, and have been ever since.
	pending []*rlsconfig.RateLimitConfig
}

// load compiles a snapshot. If the update has a tree, the caller must put it in force.
func (l *snapshotLoader) load(s snapshot) Update {
	update := Update{Version: s.version, Problems: s.unreadable}
	if len(s.unreadable) > 0 {
		return update
	}
	update.Tree, update.Problems = loadResources(s.resources.sorted(), l.defaults)
	if update.Tree != nil {
		l.inForce = s.resources
		l.pending = nil
		return update
	}

	usable, refused, errs := l.replaceInvalid(s.resources)
	l.keepPredecessors(usable, refused)
	tree, problems := loadResources(usable.sorted(), l.defaults)
	update.Problems = slices.Concat(errs, problems)
	if tree == nil {
		// The resources are valid one by one, but not together.
		return update
	}
	var pending []*rlsconfig.RateLimitConfig
	tree.Pending = map[string]bool{}
	for _, resource := range refused {
		if l.inForce == nil || l.wasPending(resource) {
			pending = append(pending, resource)
			tree.Pending[resource.GetDomain()] = true
		}
	}
	l.inForce = usable
	l.pending = pending
	update.Tree = tree
	return update
}

// replaceInvalid puts the last good version, if there is one, in the place of each resource that does not load.
func (l *snapshotLoader) replaceInvalid(all resourceSet) (usable resourceSet, refused []*rlsconfig.RateLimitConfig, errs Problems) {
	usable = resourceSet{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		tree, problems := loadResources(all[name], l.defaults)
		if tree != nil {
			usable[name] = all[name]
			continue
		}
		usable[name] = l.inForce[name]
		refused = append(refused, all[name]...)
		if len(errs) < maxProblems {
			errs = append(errs, problems.Errors()...)
		}
	}
	return usable, refused, errs
}

// keepPredecessors adds to usable the resources in force that a refused one may have been meant to replace. A
// refused resource with a new name has no last good version, so these are those of its domain that the snapshot left out.
func (l *snapshotLoader) keepPredecessors(usable resourceSet, refused []*rlsconfig.RateLimitConfig) {
	domains := map[string]bool{}
	for _, resource := range refused {
		if len(l.inForce[resourceName(resource)]) == 0 {
			domains[resource.GetDomain()] = true
		}
	}
	isInDomains := func(resource *rlsconfig.RateLimitConfig) bool { return domains[resource.GetDomain()] }
	for name, resources := range l.inForce {
		if len(usable[name]) == 0 && slices.ContainsFunc(resources, isInDomains) {
			usable[name] = resources
		}
	}
}

// wasPending reports whether a resource has the name or the domain of a pending one.
func (l *snapshotLoader) wasPending(resource *rlsconfig.RateLimitConfig) bool {
	return slices.ContainsFunc(l.pending, func(pending *rlsconfig.RateLimitConfig) bool {
		return resourceName(pending) == resourceName(resource) || pending.GetDomain() == resource.GetDomain()
	})
}
