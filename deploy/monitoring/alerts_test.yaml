# promtool test rules deploy/monitoring/alerts_test.yaml
#
# A series has one sample a minute. "0+60x10" starts at 0, and rises by 60 ten times.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: One replica loses Redis for a moment, and another for good
    interval: 1m
    input_series:
      - {series: 'rls_store_up{instance="a"}', values: 1 0 1 1 1 1}
      - {series: 'rls_store_up{instance="b"}', values: 1 1 1 0 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: RlsStoreDown, exp_alerts: []}
      - eval_time: 4m
        alertname: RlsStoreDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: "b cannot count in Redis, so on_store_error decides. Its log has the cause."}

  - name: The share of undecided calls rises from 0.8% to 1.2%
    interval: 1m
    input_series:
      - {series: rls_call_duration_seconds_count, values: 0+1000x40}
      - {series: 'rls_undecided_calls_total{reason="timeout"}', values: 0+8x40}
      - {series: 'rls_undecided_calls_total{reason="store_error"}', values: 0+0x20 4+4x19}
    alert_rule_test:
      - {eval_time: 20m, alertname: RlsCallsUndecided, exp_alerts: []}
      - eval_time: 35m
        alertname: RlsCallsUndecided
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Over 1% of calls are left to on_store_error.}

  - name: An idle service
    interval: 1m
    input_series:
      - {series: rls_call_duration_seconds_count, values: 0+0x30}
      - {series: 'rls_call_duration_seconds_bucket{le="0.025"}', values: 0+0x30}
      - {series: 'rls_call_duration_seconds_bucket{le="+Inf"}', values: 0+0x30}
      - {series: 'rls_undecided_calls_total{reason="timeout"}', values: 0+0x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: RlsCallsUndecided, exp_alerts: []}
      - {eval_time: 30m, alertname: RlsSlow, exp_alerts: []}

  - name: A few calls are late, and then overload drops two a second
    interval: 1m
    input_series:
      - {series: 'rls_dropped_calls_total{reason="late"}', values: 0+30x40}
      - {series: 'rls_dropped_calls_total{reason="overload"}', values: 0+0x20 120+120x19}
    alert_rule_test:
      - {eval_time: 20m, alertname: RlsDroppingCalls, exp_alerts: []}
      - eval_time: 35m
        alertname: RlsDroppingCalls
        exp_alerts:
          - exp_labels: {severity: warning, reason: overload}
            exp_annotations: {summary: Calls are dropped as overload. rls or Redis needs more CPU.}

  - name: One update is lost
    interval: 1m
    input_series:
      - {series: 'rls_lost_updates_total{reason="dropped"}', values: 0+0x30}
      - {series: 'rls_lost_updates_total{reason="unconfirmed"}', values: 0+0x9 1+0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: RlsLosingUpdates, exp_alerts: []}
      - eval_time: 11m
        alertname: RlsLosingUpdates
        exp_alerts:
          - exp_labels: {severity: warning, reason: unconfirmed}
            exp_annotations:
              summary: Spent costs, refunds or releases were lost as unconfirmed, so some counters are off until their window ends.
      - {eval_time: 25m, alertname: RlsLosingUpdates, exp_alerts: []}

  - name: One bad edit is corrected soon, and the next is not
    interval: 1m
    input_series:
      - {series: 'rls_config_last_reload_successful{instance="a"}', values: 1 0 0 0 1 0+0x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: RlsReloadFailed, exp_alerts: []}
      - eval_time: 11m
        alertname: RlsReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refused the last change, and serves older limits."}

  - name: One replica gets its rules late, and another never does
    interval: 1m
    input_series:
      - {series: 'rls_rules{instance="a"}', values: 0+0x5 12+0x10}
      - {series: 'rls_rules{instance="b"}', values: 0+0x16}
    alert_rule_test:
      - {eval_time: 5m, alertname: RlsHasNoRules, exp_alerts: []}
      - eval_time: 15m
        alertname: RlsHasNoRules
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: "b has no rules, and admits every request."}

  - name: An unknown domain comes once, and later all the time
    interval: 1m
    input_series:
      - {series: rls_unknown_domain_descriptors_total, values: 0 1+0x19 2+1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: RlsUnknownDomain, exp_alerts: []}
      - eval_time: 40m
        alertname: RlsUnknownDomain
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Envoy sends a domain that no limit file has. The status page names it.}

  - name: The share of calls that take over 10 ms rises from 0.5% to 5%
    interval: 1m
    input_series:
      - {series: 'rls_call_duration_seconds_bucket{le="0.01"}', values: 0+995x20 20850+950x19}
      - {series: 'rls_call_duration_seconds_bucket{le="0.025"}', values: 0+1000x40}
      - {series: 'rls_call_duration_seconds_bucket{le="+Inf"}', values: 0+1000x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: RlsSlow, exp_alerts: []}
      - eval_time: 40m
        alertname: RlsSlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The p99 of a decision is over half of Envoy's default timeout.}

  - name: Calls take under 1 ms, and Envoy Gateway's mapping records them in milliseconds
    interval: 1m
    input_series:
      - {series: 'rls_call_duration_seconds_bucket{le="0.001"}', values: 0+1000x30}
      - {series: 'rls_call_duration_seconds_bucket{le="+Inf"}', values: 0+1000x30}
      - {series: 'ratelimit_service_response_time_seconds_bucket{le="0.01"}', values: 0+0x30}
      - {series: 'ratelimit_service_response_time_seconds_bucket{le="1"}', values: 0+1000x30}
      - {series: 'ratelimit_service_response_time_seconds_bucket{le="+Inf"}', values: 0+1000x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: RlsSlow, exp_alerts: []}
