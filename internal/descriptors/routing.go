package descriptors

import "slices"

// Route is one item of a node's requests field.
type Route struct {
	Pattern Pattern
	At      Position
	// If lists keys of which one must have a value. It is empty if the route has no condition.
	If []*Key
	// KeepsHits switches release_on off for these requests.
	KeepsHits bool
	// Node is the node on which the route is written.
	Node *Node
}

// Routes returns the routes by which a request enters the node. These are its own, or else those of the nodes below
// it. A node that has none is entered whenever its parent is, if its key has a source, and otherwise never.
func (n *Node) Routes() []*Route {
	if n.IsRouted() {
		return n.routing.routes
	}
	return n.findRoutes()
}

func (n *Node) findRoutes() []*Route {
	if n.Requests == nil && n.key.HasSource() && !n.IsTopLevel() {
		return nil
	}
	return n.nearestRoutes()
}

func (n *Node) nearestRoutes() []*Route {
	if n.Requests != nil {
		return n.Requests
	}
	var routes []*Route
	for _, child := range n.Children {
		routes = append(routes, child.nearestRoutes()...)
	}
	return routes
}

// IsTopLevel reports whether the node matches a descriptor's first entry.
func (n *Node) IsTopLevel() bool { return n.Parent.Parent == nil }

// IsRouted reports whether requests can reach the node, and not only hand-written descriptors.
func (n *Node) IsRouted() bool { return n.routing != nil }

// NeededKeys returns the keys whose values a request must supply to enter the node: its own, and those of its
// routes' conditions.
func (n *Node) NeededKeys() (keys []*Key) {
	if n.IsRouted() && n.key.HasSource() {
		keys = append(keys, n.key)
	}
	for _, route := range n.Requests {
		keys = append(keys, route.If...)
	}
	return keys
}

// routing is what a node needs for matching requests. Nodes that no request can reach have none.
type routing struct {
	// routes are those by which a request enters the node.
	routes []*Route
	// followsParent is set if the node has no routes, and is entered whenever its key's value selects it.
	followsParent bool
	// index holds the routes of the node's children.
	index patternIndex[*candidate]
	// unconditional are the branches that have a child with followsParent.
	unconditional []*branch
	// bodyFields are the fields that the nodes below this one may need.
	bodyFields fieldSet
	// isEnforcedRule saves a look at the node's limits for each request.
	isEnforcedRule bool
	// enforces is set if a limit on or below the node can deny a request.
	enforces bool
	// alwaysApplies is set if every request that enters the node reaches a rule that is not a shadow.
	alwaysApplies bool
}

// branchRouting is the part of a branch that matching requests needs.
type branchRouting struct {
	// followers are the children with followsParent.
	followers []entrance
	// followersEnforce is set if a limit on or below one of the followers can deny a request.
	followersEnforce bool
	// bodyFields are the fields that the children and the nodes below them may need.
	bodyFields fieldSet
}

// candidate is a pattern under which a request enters a child of one branch.
type candidate struct {
	branch  *branch
	pattern *Pattern
	// entrances has an item for each child that has the pattern. There are several only if the key has a source,
	// and its value then selects one.
	entrances []entrance
	// byNode has the index of each entrance but the first. Most candidates have only one, and need no map.
	byNode map[*Node]int
	// enforces is set if a limit on or below one of the entrances can deny a request.
	enforces bool
}

// entrance is a node with those of its routes that have one pattern. They may differ in their conditions.
type entrance struct {
	node   *Node
	routes []*Route
}

// routesOf returns the routes by which the candidate leads to a node, or nil if it does not.
func (c *candidate) routesOf(n *Node) []*Route {
	if i := c.indexOf(n); i >= 0 {
		return c.entrances[i].routes
	}
	return nil
}

func (c *candidate) indexOf(n *Node) int {
	if len(c.entrances) > 0 && c.entrances[0].node == n {
		return 0
	}
	if i, found := c.byNode[n]; found {
		return i
	}
	return -1
}

// compileRouting indexes the routes of a domain. It leaves a domain alone if no node has requests.
func (d *Domain) compileRouting() {
	if d.Root.nearestRoutes() == nil {
		return
	}
	d.compileNode(d.Root, false)
}

// compileNode gives a node its routing, after doing the same for those of its children that requests can reach.
func (d *Domain) compileNode(n *Node, followsParent bool) {
	r := &routing{followsParent: followsParent, isEnforcedRule: n.isEnforcedRule(), enforces: n.canDeny()}
	n.routing = r
	candidates := map[candidateID]*candidate{}
	for _, child := range n.Children {
		routes := child.findRoutes()
		follows := routes == nil && child.key.HasSource() && (!child.IsTopLevel() || child.Exempt)
		if routes == nil && !follows {
			continue
		}
		d.compileNode(child, follows)
		child.routing.routes = routes
		b := n.branches[child.Key]
		if b.routing == nil {
			b.routing = new(branchRouting)
		}
		if follows {
			r.addFollower(b, child)
		}
		for _, route := range routes {
			r.addRoute(candidates, b, child, route)
			b.routing.bodyFields |= d.bodyFieldsOf(route.If...)
		}
		b.routing.bodyFields |= d.bodyFieldsOf(child.key) | child.routing.bodyFields
		r.enforces = r.enforces || child.routing.enforces
		r.bodyFields |= b.routing.bodyFields
	}
	r.alwaysApplies = r.isEnforcedRule || slices.ContainsFunc(r.unconditional, (*branch).alwaysApplies)
}

func (r *routing) addFollower(b *branch, child *Node) {
	if b.routing.followers == nil {
		r.unconditional = append(r.unconditional, b)
	}
	b.routing.followers = append(b.routing.followers, entrance{node: child})
	b.routing.followersEnforce = b.routing.followersEnforce || child.routing.enforces
}

type candidateID struct {
	branch  *branch
	pattern string
}

// addRoute puts the siblings that share a pattern in one candidate, so that their number does not slow a request.
func (r *routing) addRoute(candidates map[candidateID]*candidate, b *branch, child *Node, route *Route) {
	id := candidateID{branch: b, pattern: route.Pattern.String()}
	c := candidates[id]
	if c == nil {
		c = &candidate{branch: b, pattern: &route.Pattern}
		candidates[id] = c
		r.index.add(c.pattern, c)
	}
	i := c.indexOf(child)
	if i < 0 {
		i = len(c.entrances)
		c.entrances = append(c.entrances, entrance{node: child})
		if i == 1 {
			c.byNode = map[*Node]int{}
		}
		if i > 0 {
			c.byNode[child] = i
		}
	}
	c.entrances[i].routes = append(c.entrances[i].routes, route)
	c.enforces = c.enforces || child.routing.enforces
}

// alwaysApplies reports whether every value of the branch's key leads to a rule that is not a shadow.
func (b *branch) alwaysApplies() bool {
	parent := b.routing.followers[0].node.Parent
	hasFallback := b.anyValue != nil || b.key.Default != "" && parent.Child(Entry{Key: b.key.Name, Value: b.key.Default}) != nil
	allFollow := len(b.routing.followers) == b.size
	mayNotApply := func(e entrance) bool { return !e.node.routing.alwaysApplies }
	return hasFallback && !b.key.Optional && allFollow && !slices.ContainsFunc(b.routing.followers, mayNotApply)
}

// isEnforcedRule reports whether the node is a rule that does more than count in shadow.
func (n *Node) isEnforcedRule() bool {
	return n.Exempt || !n.Shadow && slices.ContainsFunc(n.Limits, func(limit Limit) bool { return !limit.Shadow })
}

// admitsAll reports whether the node is a rule that counts nothing.
func (n *Node) admitsAll() bool { return n.Exempt || len(n.Limits) > 0 && n.Limits[0].Unlimited }

func (n *Node) canDeny() bool { return n.isEnforcedRule() && !n.admitsAll() }
