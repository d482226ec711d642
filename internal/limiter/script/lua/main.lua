-- Runs a batch of transactions, in order, and then writes each changed counter once.
--
-- A transaction charges all of its counters or none. That is the only rule here: what it means for
-- a call that a counter has no room is decided in Go (limiter/verdict.go).

-- The status of an operation. In the reply it shares a number with the wait, since each number has a cost.
local NOT_COMMITTED, COMMITTED, OVER, UNREACHABLE = 0, 1, 2, 3
local STATUSES = 4

local plan = ARGV[2]
local all_params = cjson.decode(ARGV[3])
for i = 1, #all_params do
  local params = all_params[i]
  if params.algorithm then
    params.kind = params.algorithm == 'token_bucket' and token_bucket() or log
    params.kind.prepare(params)
  end
end

-- The nils give these tables room for a small batch, since growing a table is slow.
local counters = {nil, nil, nil, nil} -- those that are open, by key number
local reply = {nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil}
local reply_length = 0
local damaged_keys = {} -- key numbers

-- The operations of the current transaction.
local op_counter = {nil, nil, nil, nil}
local op_params = {nil, nil, nil, nil}
local op_used_before = {nil, nil, nil, nil}

local function add_value(value)
  reply_length = reply_length + 1
  reply[reply_length] = value
end

-- A damaged counter starts again from empty.
local function reset_counter(k, params)
  damaged_keys[#damaged_keys + 1] = k
  local counter = params.kind.open(false, params)
  counter.changed_by = params
  return counter
end

-- Applies a record, a refund or a release, none of which depends on room. It is left out if the hits
-- that it is about would have expired by now, as they may after waiting out an outage.
local function settle(counter, params)
  if (params.charged_expiry or params.expiry) <= now then return end
  if params.action == 'record' then
    params.kind.add(counter, params, params.cost)
  elseif counter.used > 0 then
    params.kind.give_back(counter, params)
  else
    return
  end
  counter.changed_by = params
end

-- Makes a transaction's charges if it commits, and adds its results to the reply.
local function finish_transaction(length, commit)
  for i = 1, commit and length or 0 do
    local counter, params, used_before = op_counter[i], op_params[i], op_used_before[i]
    -- A counter that is named twice pays the larger cost.
    local hits = params.cost - (counter.used - used_before)
    if hits > 0 and used_before <= params.max_used and params.action == 'charge' then
      params.kind.add(counter, params, hits)
      counter.changed_by = params
    end
  end

  local n = reply_length
  for i = 1, length do
    local counter, params = op_counter[i], op_params[i]
    local used = counter.used
    local status = commit and COMMITTED or NOT_COMMITTED
    -- An operation that is over waits until it would fit, and any other for the next hit to expire.
    local hits_to_expire = 1
    if op_used_before[i] > params.max_used then
      status = OVER
      hits_to_expire = min(used - params.max_used, used)
    end
    local wait = 0
    if used > 0 then
      wait = params.kind.wait(counter, params, hits_to_expire)
    elseif params.calendar and params.kind == log then
      wait = max(params.expiry - now, 0) -- an empty calendar window has an end too
    end
    reply[n + 1] = wait * STATUSES + status
    reply[n + 2] = used
    n = n + 2
    if params.want_expiry then
      n = n + 1
      reply[n] = params.kind.expiry(counter, params)
    end
  end
  reply_length = n
end

-- Runs the transaction that starts at a position of the plan. Returns where the next one starts.
local function run_transaction(position)
  local commit = true
  local length = 0
  repeat
    local key_high, key_low, params_high, params_low, is_last = byte(plan, position, position + 4)
    local k, params = key_high * 256 + key_low, all_params[params_high * 256 + params_low]
    position = position + 5
    if params.other then
      add_value(COMMITTED)
      local value = other_actions()[params.action](k, params)
      if value then add_value(value) end
      return position
    end

    local counter = counters[k]
    if not counter then
      counter = params.kind.open(stored[k], params) or reset_counter(k, params)
      counters[k] = counter
    end
    local used = counter.used
    if params.action ~= 'charge' then
      settle(counter, params)
    elseif used > params.max_used then
      commit = commit and params.optional
    elseif params.ceiling and used + params.cost > params.ceiling then
      commit = false
    end
    length = length + 1
    op_counter[length] = counter
    op_params[length] = params
    op_used_before[length] = used
  until is_last == 1
  finish_transaction(length, commit)
  return position
end

-- Runs a transaction if this node has all of its keys. Returns where the next one starts.
local function run_if_reachable(start)
  local reachable = true
  local position = start
  repeat
    local key_high, key_low, _, _, is_last = byte(plan, position, position + 4)
    reachable = reachable and not unreachable[key_high * 256 + key_low]
    position = position + 5
  until is_last == 1
  if reachable then return run_transaction(start) end
  add_value(UNREACHABLE)
  return position
end

local run = unreachable and run_if_reachable or run_transaction
local position = 1
while position <= #plan do position = run(position) end

for k = 1, #keys do
  local counter = counters[k]
  local params = counter and counter.changed_by
  if params then write(k, params.kind.encode(counter, params)) end
end

for i = 1, #damaged_keys do add_value(damaged_keys[i]) end
return reply
