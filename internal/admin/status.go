package admin

import (
	"net/http"
	"time"

	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/telemetry"
)

// These bound the lists on the status page.
const (
	maxListedSamples = 10
	maxListedDomains = 200
)

// State is what the status page shows about the process.
type State struct {
	Version    string `json:"version"`
	ShadowMode bool   `json:"shadow_mode"`
	Store      string `json:"store"`
	// StoreMode says which counters one script may reach.
	StoreMode string `json:"store_mode"`
	// StoreError is empty while the store is up.
	StoreError string `json:"store_error"`
	// Source says where the limits come from.
	Source string `json:"source"`
	// Reload is the last attempt to load the limits, or nil.
	Reload *Reload `json:"reload"`
}

// Reload is an attempt to load the limits.
type Reload struct {
	Time    time.Time `json:"time"`
	Applied bool      `json:"applied"`
	// Refusal says what the errors mean for calls. It is empty if the attempt was applied whole.
	Refusal  string          `json:"refusal,omitempty"`
	Problems config.Problems `json:"problems"`
}

type statusResponse struct {
	State
	Domains   []string           `json:"domains"`
	Rules     int                `json:"rules"`
	Denied    []telemetry.Sample `json:"denied"`
	Unmatched []unmatchedSample  `json:"unmatched"`
	Skipped   []telemetry.Skips  `json:"skipped"`
}

// unmatchedSample is a descriptor that matches no rule, with the reason.
type unmatchedSample struct {
	telemetry.Sample
	Why     string                `json:"why"`
	Nearest *descriptors.RuleInfo `json:"nearest"`
}

func (o Options) status(*http.Request) (statusResponse, error) {
	response := statusResponse{State: o.State(), Denied: o.Metrics.Activity.MostDenied(maxListedSamples)}
	response.Skipped = o.Metrics.Requests.RecentSkips()
	tree := o.Service.Tree()
	if tree == nil {
		return response, nil
	}
	response.Rules = len(tree.Rules)
	for _, domain := range tree.Domains[:min(len(tree.Domains), maxListedDomains)] {
		response.Domains = append(response.Domains, domain.Name)
	}
	for _, sample := range o.Metrics.Activity.RecentUnmatched(maxListedSamples) {
		explanation := tree.Explain(sample.Domain, sample.Entries)
		if explanation.Rule != nil {
			continue // A reload has added a rule for it since.
		}
		response.Unmatched = append(response.Unmatched, unmatchedSample{Sample: sample, Why: explanation.Why, Nearest: explanation.Nearest})
	}
	return response, nil
}
