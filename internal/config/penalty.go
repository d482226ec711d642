package config

import (
	"slices"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// penalty is a node's penalty field. Its client is chosen once the whole tree is known, because another file may
// add share_threshold to a node above.
type penalty struct {
	rule    *descriptors.Node
	at      descriptors.Position
	keyName string
}

func (l *loader) declarePenalty(f field, n *descriptors.Node) {
	if !f.present() {
		return
	}
	fs, ok := l.strictMapping(f.value, penaltyFields)
	if !ok {
		return
	}
	bans := l.items(fs.get("ban"))
	if !fs.get("after").present() || len(bans) == 0 {
		l.errorf(f.key, "penalty needs after and ban, as in {after: 20, ban: [5m, 1h, 24h]}")
	}
	n.Penalty = &descriptors.Penalty{After: l.number(fs.get("after"), 1, 1_000_000, 1)}
	for _, item := range bans {
		duration, err := str2duration.ParseDuration(strings.ReplaceAll(l.text(item), " ", ""))
		if err != nil || duration < time.Second || duration > descriptors.MaxWindow {
			l.errorf(item.value, "a ban lasts from one second to 10 years, as in 30s, 5m, 1h or 7d, and not %s", describeYAML(item.value))
		}
		n.Penalty.Bans = append(n.Penalty.Bans, duration)
	}
	l.penalties = append(l.penalties, penalty{rule: n, at: l.position(f.key), keyName: l.text(fs.get("key"))})
}

func (l *loader) resolvePenalties() {
	for _, p := range l.penalties {
		counts := func(limit descriptors.Limit) bool { return !limit.Unlimited }
		if !slices.ContainsFunc(p.rule.Limits, counts) && l.errorCount == 0 {
			l.errorAt(p.at, "a penalty counts the denials of its own node, and this one has no limit; move it beside a rate_limit")
			continue
		}
		client := l.penaltyClient(p)
		if client == nil {
			continue
		}
		p.rule.Penalty.Client = client
		key := client.Domain.Key(client.Key)
		switch why := whyNotAClient(client); {
		case why != "":
			l.errorAt(p.at, "a ban of the key %s would hit the innocent, because %s", suggest.Quote(client.Key), why)
		case hasFixedValue(client) && key.Type.Kind == "" && p.keyName == "":
			l.errorAt(p.at, "this would ban everyone whose %s is %s; if that is one client, add key: %s to the penalty",
				client.Key, suggest.Quote(client.Value), client.Key)
		case isForgeable(key):
			l.warnAt(p.at, CodeForgeablePenalty, "a stranger can send someone else's %s, and so get them banned; ban by address, or by a claim or a secret",
				suggest.Quote(client.Key))
		}
	}
}

// penaltyClient returns the node whose entry names the client, or nil after an error.
func (l *loader) penaltyClient(p penalty) *descriptors.Node {
	lineage := p.rule.Lineage()
	var names, varying []string
	for _, n := range lineage {
		names = append(names, n.Key)
		if !hasFixedValue(n) && !n.Domain.Key(n.Key).IsAttribute() {
			varying = append(varying, n.Key)
		}
	}
	name := p.keyName
	switch {
	case name != "" && !slices.Contains(names, name):
		l.errorAt(p.at, "the rule has no key %s%s", suggest.Quote(name), suggest.Hint(name, names))
		return nil
	case name == "" && len(varying) > 1:
		l.errorAt(p.at, "several keys of this rule vary, so the penalty needs key: to say which names the client%s", suggest.Hint("", varying))
		return nil
	case name == "" && len(varying) == 1:
		name = varying[0]
	case name == "":
		name = names[len(names)-1]
	}
	return lineage[slices.Index(names, name)]
}

func hasFixedValue(n *descriptors.Node) bool { return n.Value != "" && !n.CoversMany() }

// whyNotAClient says why a node's value does not stand for one client, or returns "".
func whyNotAClient(n *descriptors.Node) string {
	key := n.Domain.Key(n.Key)
	switch kind := key.From.Kind; {
	case kind == descriptors.FromMethod, kind == descriptors.FromHost, kind == descriptors.FromPath, kind == descriptors.FromRecord:
		return "many clients have the same " + string(kind)
	case key.Type.Kind == descriptors.Path:
		return "many clients ask for the same path"
	case !key.HasSource() && slices.Contains([]string{"method", "host", "authority", "path"}, strings.ToLower(strings.TrimPrefix(n.Key, ":"))):
		return "many clients have the same one"
	case n.ShareThreshold || key.Uncounted:
		return "its values share one counter, which anyone can fill"
	case hasFixedValue(n) && !key.HasSource() && key.Type.Kind == "":
		return "all the clients of this rule share its value"
	}
	return ""
}

// isForgeable reports whether anyone can send a value that belongs to someone else.
func isForgeable(key *descriptors.Key) bool {
	switch kind := key.From.Kind; {
	case kind == descriptors.FromAddress, kind == descriptors.FromClaim, key.Type.Kind == descriptors.Secret:
		return false
	case key.HasSource():
		return true
	}
	return key.Type.Kind == descriptors.Email || key.Type.Kind == descriptors.Phone
}
