//go:build gateway

package gateway

import "net/http"

// These are values of X-RateLimit-Limit: the limit with the least remaining, and then each that applies.
const (
	nonePerDay       = "0, 0;w=86400"
	onePerDay        = "1, 1;w=86400"
	twoPerDay        = "2, 2;w=86400"
	threePerDay      = "3, 3;w=86400"
	fourPerDay       = "4, 4;w=86400"
	tenPerDay        = "10, 10;w=86400"
	hundredPerDay    = "100, 100;w=86400"
	onePerWeek       = "1, 1;w=604800"
	onePerYear       = "1, 1;w=31536000"
	twoPerMonth      = "2, 2;w=2592000"
	thousandPerMonth = "1000, 1000;w=2592000"
	twoTwice         = "2, 2;w=86400, 2;w=86400"
	oneOfOneAndThree = "1, 1;w=86400, 3;w=86400"
	// The limit of three is the one with the least remaining.
	threeOfOneAndThree = "3, 1;w=86400, 3;w=86400"
)

// ruleScenarios has a scenario for each kind of rule.
var ruleScenarios = []scenario{
	{
		policy: policy{name: "plain", rules: []string{"{limit: {requests: 2, unit: Day}}"}},
		steps: []step{
			{from: "192.0.2.1", want: admitted(twoPerDay, 1)},
			{from: "192.0.2.2", want: admitted(twoPerDay, 0)},
			{from: "192.0.2.3", want: denied(twoPerDay)},
		},
	},
	{
		policy: policy{name: "header-exact", rules: []string{
			"{clientSelectors: [{headers: [{name: x-user, value: one}]}], limit: {requests: 1, unit: Day}}",
		}},
		steps: []step{
			{user: "one", want: admitted(onePerDay, 0)},
			{user: "one", want: denied(onePerDay)},
			{user: "two", want: unlimited},
		},
	},
	{
		policy: policy{name: "header-distinct", rules: []string{
			"{clientSelectors: [{headers: [{name: x-user, type: Distinct}]}], limit: {requests: 2, unit: Day}}",
		}},
		steps: []step{
			{user: "one", want: admitted(twoPerDay, 1)},
			{user: "one", want: admitted(twoPerDay, 0)},
			{user: "one", want: denied(twoPerDay)},
			{user: "two", want: admitted(twoPerDay, 1)},
			{user: "ONE", want: admitted(twoPerDay, 1)},
			{want: unlimited},
		},
	},
	{
		policy: policy{name: "method-path-query", rules: []string{`{
			clientSelectors: [{
				methods: [{value: GET}],
				path: {type: PathPrefix, value: /method-path-query/search},
				queryParams: [{name: key, type: Distinct}]}],
			limit: {requests: 1, unit: Day}}`,
		}},
		steps: []step{
			{rest: "/search?key=one", want: admitted(onePerDay, 0)},
			{rest: "/search?key=one", want: denied(onePerDay)},
			{rest: "/search?key=two", want: admitted(onePerDay, 0)},
			{rest: "/other?key=one", want: unlimited},
		},
	},
	{
		// No wait would help this client, so rls names none.
		policy: policy{name: "blocked", rules: []string{
			"{clientSelectors: [{headers: [{name: x-user, value: one}]}], limit: {requests: 0, unit: Day}}",
		}},
		noRetryAfter: true,
		steps: []step{
			{user: "one", want: denied(nonePerDay)},
			{user: "two", want: unlimited},
		},
	},
	{
		policy: policy{name: "cidr-exact", rules: []string{
			"{clientSelectors: [{sourceCIDR: {type: Exact, value: 192.0.2.0/24}}], limit: {requests: 2, unit: Day}}",
		}},
		steps: []step{
			{from: "192.0.2.1", want: admitted(twoPerDay, 1)},
			{from: "192.0.2.2", want: admitted(twoPerDay, 0)},
			{from: "192.0.2.3", want: denied(twoPerDay)},
			{from: "198.51.100.1", want: unlimited},
		},
	},
	{
		policy: policy{name: "cidr-distinct", rules: []string{
			"{clientSelectors: [{sourceCIDR: {type: Distinct, value: 192.0.2.0/24}}], limit: {requests: 1, unit: Day}}",
		}},
		steps: []step{
			{from: "192.0.2.1", want: admitted(onePerDay, 0)},
			{from: "192.0.2.1", want: denied(onePerDay)},
			{from: "192.0.2.2", want: admitted(onePerDay, 0)},
			{from: "198.51.100.1", want: unlimited},
		},
	},
	{
		policy: policy{name: "cidr-inverted", rules: []string{
			"{clientSelectors: [{sourceCIDR: {type: Distinct, value: 192.0.2.0/24, invert: true}}], limit: {requests: 1, unit: Day}}",
		}},
		steps: []step{
			{from: "198.51.100.1", want: admitted(onePerDay, 0)},
			{from: "198.51.100.1", want: denied(onePerDay)},
			{from: "198.51.100.2", want: admitted(onePerDay, 0)},
			{from: "192.0.2.1", want: unlimited},
		},
	},
	{
		// Envoy Gateway gives the service only the first of two such rules, and Envoy sends its descriptor twice.
		policy: policy{name: "cidr-two-limits", rules: []string{
			"{clientSelectors: [{sourceCIDR: {type: Distinct, value: 192.0.2.0/24}}], limit: {requests: 2, unit: Day}}",
			"{clientSelectors: [{sourceCIDR: {type: Distinct, value: 192.0.2.0/24}}], limit: {requests: 9, unit: Month}}",
		}},
		steps: []step{
			{from: "192.0.2.1", want: admitted(twoTwice, 0), rls: &deviation{admitted(twoTwice, 1), chargedOnce}},
			{from: "192.0.2.1", want: denied(twoTwice), rls: &deviation{admitted(twoTwice, 0), chargedOnce}},
			{from: "192.0.2.1", want: denied(twoTwice)},
		},
	},
	{
		policy: policy{name: "ipv6-one-network", rules: []string{
			`{clientSelectors: [{sourceCIDR: {type: Distinct, value: "2001:db8:1::/64"}}], limit: {requests: 1, unit: Day}}`,
		}},
		steps: []step{
			{from: "2001:db8:1::1", want: admitted(onePerDay, 0)},
			{from: "2001:db8:1::1", want: denied(onePerDay)},
			{from: "2001:db8:1::2", want: admitted(onePerDay, 0)},
			{from: "2001:db8:2::1", want: unlimited},
		},
	},
	{
		policy: policy{name: "ipv6-all-networks", rules: []string{
			`{clientSelectors: [{sourceCIDR: {type: Distinct, value: "::/0"}}], limit: {requests: 1, unit: Day}}`,
		}},
		steps: []step{
			{from: "2001:db8:1::1", want: admitted(onePerDay, 0)},
			{from: "2001:db8:1::1", want: denied(onePerDay)},
			{from: "2001:db8:1::2", want: admitted(onePerDay, 0), rls: &deviation{denied(onePerDay), ipv6CountsByPrefix}},
			{from: "2001:db8:2::1", want: admitted(onePerDay, 0)},
		},
	},
	{
		policy: policy{name: "shared", routes: []string{"shared-a", "shared-b"}, rules: []string{
			"{shared: true, limit: {requests: 2, unit: Day}}",
		}},
		steps: []step{
			{route: "shared-a", want: admitted(twoPerDay, 1)},
			{route: "shared-b", want: admitted(twoPerDay, 0)},
			{route: "shared-a", want: denied(twoPerDay)},
			{route: "shared-b", want: denied(twoPerDay)},
		},
	},
	{
		policy: policy{name: "unshared", routes: []string{"unshared-a", "unshared-b"}, rules: []string{
			"{limit: {requests: 1, unit: Day}}",
		}},
		steps: []step{
			{route: "unshared-a", want: admitted(onePerDay, 0)},
			{route: "unshared-a", want: denied(onePerDay)},
			{route: "unshared-b", want: admitted(onePerDay, 0)},
		},
	},
	{
		policy: policy{name: "shadow", rules: []string{"{shadowMode: true, limit: {requests: 2, unit: Day}}"}},
		steps: []step{
			{want: admitted(twoPerDay, 1)},
			{want: admitted(twoPerDay, 0)},
			{want: admitted(twoPerDay, 0)},
		},
	},
	{
		policy: policy{name: "shadow-and-enforced", rules: []string{
			"{shadowMode: true, limit: {requests: 1, unit: Day}}",
			"{limit: {requests: 3, unit: Day}}",
		}},
		steps: []step{
			{want: admitted(oneOfOneAndThree, 0)},
			{want: admitted(oneOfOneAndThree, 0)},
			{want: admitted(oneOfOneAndThree, 0)},
			{want: denied(oneOfOneAndThree)},
		},
	},
	{
		policy: policy{name: "monthly", rules: []string{"{limit: {requests: 2, unit: Month}}"}},
		window: month,
		steps: []step{
			{want: admitted(twoPerMonth, 1)},
			{want: admitted(twoPerMonth, 0)},
			{want: denied(twoPerMonth)},
		},
	},
	{
		policy: policy{name: "weekly", rules: []string{"{limit: {requests: 1, unit: Week}}"}},
		window: week,
		steps:  []step{{want: admitted(onePerWeek, 0)}, {want: denied(onePerWeek)}},
	},
	{
		policy: policy{name: "yearly", rules: []string{"{limit: {requests: 1, unit: Year}}"}},
		window: year,
		steps:  []step{{want: admitted(onePerYear, 0)}, {want: denied(onePerYear)}},
	},
	{
		// Under the reference, the first user's denied requests use up the limit that all users share.
		policy: policy{name: "per-user-and-total", rules: []string{
			"{clientSelectors: [{headers: [{name: x-user, type: Distinct}]}], limit: {requests: 1, unit: Day}}",
			"{limit: {requests: 3, unit: Day}}",
		}},
		steps: []step{
			{user: "one", want: admitted(oneOfOneAndThree, 0)},
			{user: "one", want: denied(oneOfOneAndThree)},
			{user: "one", want: denied(oneOfOneAndThree)},
			{user: "two", want: denied(oneOfOneAndThree), rls: &deviation{admitted(oneOfOneAndThree, 0), deniedCallsAreFree}},
		},
	},
	{
		policy: policy{name: "headers-off", rules: []string{`{xRateLimitHeaders: "Off", limit: {requests: 1, unit: Day}}`}},
		steps: []step{
			{want: answer{status: http.StatusOK}},
			{want: answer{status: http.StatusTooManyRequests}},
		},
	},
	{
		policy: policy{name: "request-cost", rules: []string{
			"{cost: {request: {from: Number, number: 4}}, limit: {requests: 10, unit: Day}}",
		}},
		rlsReset: fixedReset,
		steps: []step{
			{want: admitted(tenPerDay, 6)},
			{want: admitted(tenPerDay, 2)},
			{want: denied(tenPerDay)},
		},
	},
	{
		// The request itself costs 1.
		policy: policy{name: "response-cost", rules: []string{
			"{cost: {response: {from: Number, number: 40}}, limit: {requests: 100, unit: Day}}",
		}},
		hasResponseCost: true,
		rlsReset:        fixedReset,
		steps: []step{
			{want: admitted(hundredPerDay, 99), rlsReset: slidingReset},
			{want: admitted(hundredPerDay, 58)},
			{want: admitted(hundredPerDay, 17)},
			{want: denied(hundredPerDay)},
		},
	},
	{
		policy: policy{name: "budget", rules: []string{
			"{cost: {request: {from: Number, number: 0}, response: {from: Number, number: 40}}, limit: {requests: 100, unit: Day}}",
		}},
		hasResponseCost: true,
		rlsReset:        fixedReset,
		steps: []step{
			{want: admitted(hundredPerDay, 100)},
			{want: admitted(hundredPerDay, 60)},
			{want: admitted(hundredPerDay, 20)},
			{want: denied(hundredPerDay)},
		},
	},
	{
		policy: policy{name: "budget-spent-exactly", rules: []string{
			"{cost: {request: {from: Number, number: 0}, response: {from: Number, number: 50}}, limit: {requests: 100, unit: Day}}",
		}},
		hasResponseCost: true,
		rlsReset:        fixedReset,
		steps: []step{
			{want: admitted(hundredPerDay, 100)},
			{want: admitted(hundredPerDay, 50)},
			{want: admitted(hundredPerDay, 0), rls: &deviation{denied(hundredPerDay), emptyBudgetIsDenied}},
			{want: denied(hundredPerDay)},
		},
	},
	{
		policy: policy{name: "budget-monthly", rules: []string{`{
			clientSelectors: [{headers: [{name: x-user, type: Distinct}]}],
			cost: {request: {from: Number, number: 0}, response: {from: Number, number: 600}},
			limit: {requests: 1000, unit: Month}}`,
		}},
		window:          month,
		hasResponseCost: true,
		rlsReset:        calendarMonthReset,
		steps: []step{
			{user: "one", want: admitted(thousandPerMonth, 1000)},
			{user: "one", want: admitted(thousandPerMonth, 400)},
			{user: "one", want: denied(thousandPerMonth)},
			{user: "two", want: admitted(thousandPerMonth, 1000)},
		},
	},
}
