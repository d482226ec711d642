domain: d
keys:
  account: {type: email, from: body.email}
  path: {from: path}
  host: {from: host}
  plan: {from: record}
  role: {from: claim.role}
x-penalty: &p {after: 5, ban: 5m}
descriptors:
  - {key: a, rate_limit: 1/day, penalty: {after: 0, ban: [5, 1ms]}}
  - {key: b, rate_limit: 1/day, penalty: {after: 5}}
  - {key: c, descriptors: [{key: remote_address, rate_limit: 1/day, penalty: *p}]}
  - {key: d, rate_limit: 1/day, penalty: {after: 5, ban: 5m, key: dd}}
  - {key: path, rate_limit: 1/day, penalty: *p}
  - {key: host, rate_limit: 1/day, penalty: *p}
  - {key: route, value: all, rate_limit: 1/day, penalty: *p}
  - {key: remote_address, value: 192.0.2.0/24, share_threshold: true, rate_limit: 1/day, penalty: *p}
  - {key: tenant, descriptors: [{key: plan, rate_limit: 1/day, penalty: {after: 5, ban: 5m, key: plan}}]}
  - {key: account, rate_limit: 1/day, penalty: *p}
  - {key: plan, rate_limit: 1/day}
  - {key: role, value: member, rate_limit: 1/day, penalty: *p}
  - {key: role, value: robot, rate_limit: 1/day, penalty: {after: 5, ban: 5m, key: role}}
