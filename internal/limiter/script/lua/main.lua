-- Runs a batch of transactions, in order, and then writes each changed counter once.
--
-- A transaction charges all of its counters or none. That is the only rule here: what it means for
-- a call that a counter has no room is decided in Go (limiter/verdict.go).

-- The status of an operation in the reply.
local HAS_ROOM, CHARGED, OVER, UNREACHABLE = 0, 1, 2, 3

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

-- The charges of the current transaction.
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

-- Opens the counters of a transaction whose operations start at a position of the plan, and applies
-- all that is not a charge. Returns whether the charges are to be made, or nil for a transaction
-- that has no counters and is done.
local function check_room(position, length)
  local commit = true
  for i = 1, length do
    local key_high, key_low, params_high, params_low = byte(plan, position, position + 3)
    local k, params = key_high * 256 + key_low, all_params[params_high * 256 + params_low]
    position = position + 4
    if params.other then
      add_value(HAS_ROOM)
      local value = other_actions()[params.action](k, params)
      if value then add_value(value) end
      return nil
    end

    local counter = counters[k]
    if not counter then
      counter = params.kind.open(stored[k] ~= '' and stored[k], params) or reset_counter(k, params)
      counters[k] = counter
    end
    local used = counter.used
    if params.action ~= 'charge' then
      settle(counter, params)
    elseif params.need > params.capacity - used then
      commit = commit and params.optional == true
    elseif params.ceiling and params.cost > params.ceiling - used then
      commit = false
    end
    op_counter[i] = counter
    op_params[i] = params
    op_used_before[i] = used
  end
  return commit
end

local function charge(length)
  for i = 1, length do
    local counter, params, used_before = op_counter[i], op_params[i], op_used_before[i]
    -- A counter that is named twice pays the larger cost.
    local hits = params.cost - (counter.used - used_before)
    if params.action == 'charge' and hits > 0 and params.need <= params.capacity - used_before then
      params.kind.add(counter, params, hits)
      counter.changed_by = params
    end
  end
end

local function add_results(length, committed)
  local n = reply_length
  for i = 1, length do
    local counter, params = op_counter[i], op_params[i]
    local used = counter.used
    local status = HAS_ROOM
    -- An operation that is over waits until it would fit, and any other for the next hit to expire.
    local hits_to_expire = 1
    if params.action == 'charge' then
      if params.need > params.capacity - op_used_before[i] then
        status = OVER
        hits_to_expire = min(used - (params.capacity - params.need), used)
      elseif committed and params.cost > 0 then
        status = CHARGED
      end
    end
    reply[n + 1] = status
    reply[n + 2] = used
    reply[n + 3] = used > 0 and params.kind.wait(counter, params, hits_to_expire) or 0
    n = n + 3
    if params.want_expiry then
      n = n + 1
      reply[n] = params.kind.expiry(counter, params)
    end
  end
  reply_length = n
end

local function has_unreachable_key(position, length)
  for i = position, position + 4 * length - 1, 4 do
    local key_high, key_low = byte(plan, i, i + 1)
    if unreachable[key_high * 256 + key_low] then return true end
  end
  return false
end

local position = 1
while position <= #plan do
  local length_high, length_low = byte(plan, position, position + 1)
  local length = length_high * 256 + length_low
  if unreachable and has_unreachable_key(position + 2, length) then
    add_value(UNREACHABLE)
  else
    local commit = check_room(position + 2, length)
    if commit then charge(length) end
    if commit ~= nil then add_results(length, commit) end
  end
  position = position + 2 + 4 * length
end

for k = 1, #keys do
  local counter = counters[k]
  local params = counter and counter.changed_by
  if params then
    local ttl = counter.used > 0 and params.kind.wait(counter, params, counter.used) or 0
    if ttl > 0 then
      write(k, params.kind.encode(counter), ttl)
    else
      call('DEL', keys[k])
    end
  end
end

for i = 1, #damaged_keys do add_value(damaged_keys[i]) end
return reply
