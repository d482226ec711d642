package config

import "testing"

func TestShortRates(t *testing.T) {
	for text, want := range map[string]string{
		"5/minute": "5 per minute", "100/15m": "100 per 15 minutes", "1/60s": "1 per 60 seconds", "0/day": "0 per day",
		"5 / Minutes": "5 per minute", "5 per 2 hours": "5 per 2 hours", "1_000/mo": "1000 per month", "010/s": "10 per second",
		"5/1h30m": "5 per 90 minutes", "5/1.5h": "5 per 90 minutes", "5/7d": "5 per 7 days", "5/2000ms": "5 per 2 seconds", "5/10 secs": "5 per 10 seconds",
	} {
		if limit, err := parseRate(text); err != nil || limit.String() != want {
			t.Errorf("%q is %s (%v), want %s", text, &limit, err, want)
		}
	}
}
