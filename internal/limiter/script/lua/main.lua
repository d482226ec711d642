-- Runs a batch of transactions, in order, and then writes each changed counter once.
--
-- A transaction charges all of its counters or none. That is the only rule here: what it means for
-- a call that a counter has no room is decided in Go (limiter/verdict.go).

-- The status of an operation in the reply.
local HAS_ROOM, CHARGED, OVER, UNREACHABLE = 0, 1, 2, 3

local plan = ARGV[2]
local all_params = cjson.decode(ARGV[3])

local bucket = nil
for i = 1, #all_params do
  local params = all_params[i]
  if params.algorithm == 'token_bucket' then
    bucket = bucket or load_bucket()
    params.kind = bucket
  else
    params.kind = log
  end
  if params.algorithm then params.kind.prepare(params) end
  params.counts = params.algorithm and params.action ~= 'peek'
end

local counters = {}     -- those that are open, by key number
local damaged_keys = {} -- key numbers
local reply = {}
local reply_length = 0

-- Reads a counter from its stored value. A damaged one starts again from empty.
local function open_counter(k, params)
  local value = stored[k] ~= '' and stored[k]
  local counter = params.kind.open(value, params)
  if not counter then
    damaged_keys[#damaged_keys + 1] = k
    counter = params.kind.open(false, params)
    counter.changed_by = params
  end
  return counter
end

-- Applies an operation that does not depend on room. A record or refund that has waited so long
-- that its hits would have expired by now is left out.
local function settle(counter, params)
  if params.action == 'record' and params.expiry > now then
    params.kind.add(counter, params, params.cost)
  elseif params.action == 'refund' and params.expiry > now and counter.used > 0 then
    params.kind.refund(counter, params, params.cost)
  elseif params.action == 'release' and params.charged_expiry > now and counter.used > 0 then
    params.kind.release(counter, params, params.cost)
  else
    return
  end
  counter.changed_by = params
end

local function add_result(counter, params, status)
  -- An operation that is over waits until it would fit, and any other for the next hit to expire.
  local hits_to_expire = 1
  if status == OVER then hits_to_expire = min(counter.used - (params.capacity - params.need), counter.used) end
  reply[reply_length + 1] = status
  reply[reply_length + 2] = counter.used
  reply[reply_length + 3] = counter.used > 0 and params.kind.wait(counter, params, hits_to_expire) or 0
  reply_length = reply_length + 3
  if params.want_expiry then
    reply_length = reply_length + 1
    reply[reply_length] = params.kind.expiry(counter, params)
  end
end

local function add_value(value)
  reply_length = reply_length + 1
  reply[reply_length] = value
end

-- Returns the key number and the parameters of the operation at a position of the plan.
local function read_operation(position)
  local key_high, key_low, params_high, params_low = byte(plan, position, position + 3)
  return key_high * 256 + key_low, all_params[params_high * 256 + params_low]
end

-- Runs a transaction whose one operation charges nothing.
local function run_other(k, params)
  add_value(HAS_ROOM)
  if params.action == 'keep_receipt' then
    keep_receipt(k, params)
  elseif params.action == 'take_receipt' then
    add_value(take_receipt(k))
  elseif params.action == 'peek' then
    -- This reads a private copy, so that the refill at this rate is never written.
    local counter = params.kind.open(stored[k], params)
    add_value(counter and counter.used or 0)
  elseif params.action == 'probe' then
    -- This uses each command that counting needs, so a full, read-only or restricted server fails.
    write(k, '', 1000)
    call('DEL', keys[k])
  end
end

-- The operations of the current transaction. The tables are reused, since a new one costs more than
-- the rest of a small transaction.
local op_counter, op_params, op_used_before, op_status = {}, {}, {}, {}

local function run_transaction(position, length)
  local commit = true
  for i = 1, length do
    local k, params = read_operation(position + 4 * (i - 1))
    if not params.counts then return run_other(k, params) end
    local counter = counters[k] or open_counter(k, params)
    counters[k] = counter
    op_counter[i] = counter
    op_params[i] = params
    op_used_before[i] = counter.used
    op_status[i] = HAS_ROOM
    if params.action ~= 'charge' then
      settle(counter, params)
    elseif params.need > params.capacity - counter.used then
      op_status[i] = OVER
      commit = commit and params.optional
    elseif params.ceiling and params.cost > params.ceiling - counter.used then
      commit = false
    end
  end

  if commit then
    for i = 1, length do
      local counter, params = op_counter[i], op_params[i]
      if params.action == 'charge' and params.cost > 0 and op_status[i] == HAS_ROOM then
        -- A counter that is named twice pays the larger cost.
        local hits = params.cost - (counter.used - op_used_before[i])
        if hits > 0 then
          params.kind.add(counter, params, hits)
          counter.changed_by = params
        end
        op_status[i] = CHARGED
      end
    end
  end

  for i = 1, length do add_result(op_counter[i], op_params[i], op_status[i]) end
end

local function has_unreachable_key(position, length)
  for i = 1, length do
    if unreachable[(read_operation(position + 4 * (i - 1)))] then return true end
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
    run_transaction(position + 2, length)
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
