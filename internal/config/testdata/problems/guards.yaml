domain: edge
x-guards: &guards {budget: 100}
descriptors:
  - {key: just_enough, guards: *guards, rate_limit: {unit: hour, requests_per_unit: 10}}
  - {key: one_more, guards: *guards, rate_limit: {unit: hour, requests_per_unit: 11}}
  - {key: short_window, guards: *guards, rate_limit: {unit: minute, requests_per_unit: 1}}
  - {key: held_by_the_second, guards: *guards, rate_limits: [{unit: minute, requests_per_unit: 1}, {unit: day, requests_per_unit: 10}]}
  - {key: across_a_boundary, guards: *guards, algorithm: fixed, rate_limit: {unit: hour, requests_per_unit: 6}}
  - {key: burst_and_refill, guards: *guards, algorithm: token_bucket, rate_limit: {unit: hour, requests_per_unit: 5, burst: 6}}
  - {key: shadow, guards: *guards, shadow_mode: true, rate_limit: {unit: hour, requests_per_unit: 1}}
  - {key: no_budget, guards: {min_clients: 3}, rate_limit: {unit: hour, requests_per_unit: 1}}
  - {key: quota, guards: *guards, quota_mode: true, rate_limit: {unit: hour, requests_per_unit: 1}}
  - {key: replaced, guards: *guards, rate_limit: {unit: hour, requests_per_unit: 1, name: lifted}}
  - {key: still_held, guards: *guards, rate_limits: [{unit: hour, requests_per_unit: 1, name: lifted}, {unit: day, requests_per_unit: 10}]}
  - {key: replaced_in_shadow, guards: *guards, rate_limit: {unit: hour, requests_per_unit: 1, name: tried}}
---
domain: edge
descriptors:
  - {key: vip, rate_limit: {unlimited: true, replaces: [{name: lifted}]}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: hour, requests_per_unit: 5, replaces: [{name: tried}]}}
