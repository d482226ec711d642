# The alerts use only rls_* metrics. A statsd mapping, such as Envoy Gateway's, can rename the
# ratelimit_* metrics and change their units.
groups:
  - name: rls
    rules:
      - alert: RlsStoreDown
        expr: rls_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot count in Redis, so on_store_error decides. Its log has the cause."
      - alert: RlsCallsUndecided
        expr: sum(rate(rls_undecided_calls_total[5m])) > 0.01 * sum(rate(rls_call_duration_seconds_count[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of calls are left to on_store_error.
      - alert: RlsDroppingCalls
        expr: sum by (reason) (rate(rls_dropped_calls_total[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls are dropped as {{ $labels.reason }}. rls or Redis needs more CPU."
      - alert: RlsLosingUpdates
        expr: sum by (reason) (increase(rls_lost_updates_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Spent costs, refunds or releases were lost as {{ $labels.reason }}, so some counters are off until their window ends."
      - alert: RlsReloadFailed
        expr: rls_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused the last change, and serves older limits."
      - alert: RlsHasNoRules
        expr: rls_rules == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no rules, and admits every request."
      - alert: RlsUnknownDomain
        expr: sum(rate(rls_unknown_domain_descriptors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Envoy sends a domain that no limit file has. The status page names it.
      - alert: RlsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(rls_call_duration_seconds_bucket[5m]))) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The p99 of a decision is over half of Envoy's default timeout.
