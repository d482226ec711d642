-- All of rls's counting. One run decides a batch of calls, in order.
--
--   KEYS        every key that the batch names, once each
--   ARGV[1]     '' to use this server's clock, or a virtual time in milliseconds
--   ARGV[2]     the steps, five bytes each: key number (2), terms number (2), what the step ends (1)
--   ARGV[3...]  the terms that the steps refer to (see read_terms)
--
-- script.go writes these and reads the reply. Redis makes each function anew at each run, so those
-- that few runs need stand inside others. This file also runs on miniredis, whose Lua has no struct
-- or bit library and gets `a, b = x, y` wrong unless a and b are new locals.
--
-- Stored form, version 1. A number is a base-128 varint; a time is six bytes of Unix milliseconds.
--
--   log      time its newest entry expires, total hits, that entry's hits, older entries (oldest first)
--   entry    five bytes (expiry modulo ERA, doubled, plus 1 if a number of hits follows; else 1 hit)
--   bucket   time of its last change, tokens missing, progress towards the next token
--   receipt  time it expires, then bytes that only Go reads
--
-- A call reads a log's two ends and copies the rest unread, so a full counter costs little more
-- than an empty one.

local byte, char, sub, call = string.byte, string.char, string.sub, redis.call
local floor, min, max = math.floor, math.min, math.max

local COUNT, KEEP_RECEIPT, TAKE_RECEIPT = 0, 1, 2 -- and 3, a probe
local SLIDING, FIXED, TOKEN_BUCKET = 0, 1, 2
local ENFORCED, QUOTA = 0, 1 -- and 2, shadow
local ENDS_CALL = 2 -- 0 ends nothing, 1 a group

local HOUR, DAY = 3600000, 86400000
local MAX_HITS = 9007199254740992 -- 2^53: a Lua number counts no further
local ERA = 549755813888 -- 2^39 ms, 17 years: what an entry can hold
local EXACT_LIMIT = 128
local EXACT_BYTES = 128 * 13 -- no log of 128 entries is longer

local now, spare_ttl = tonumber(ARGV[1]), DAY -- keys must outlive a virtual clock that stands still
if not now then
  local time = call('TIME')
  now = tonumber(time[1]) * 1000 + floor(tonumber(time[2]) / 1000)
  spare_ttl = 0
end

local function read_number(s, at)
  local b, n, scale = byte(s, at), 0, 1
  while b >= 128 do
    n = n + (b - 128) * scale
    scale = scale * 128
    at = at + 1
    b = byte(s, at)
  end
  return n + b * scale, at + 1
end

local function number_bytes(n)
  if n < 128 then return char(n) end
  local low = n % 128
  return char(low + 128) .. number_bytes((n - low) / 128)
end

local function five_bytes(n)
  local e, d, c, b = n % 256, n % 65536, n % 16777216, n % 4294967296
  return char((n - b) / 4294967296 % 256, (b - c) / 16777216, (c - d) / 65536, (d - e) / 256, e)
end

local function time_bytes(time)
  return char(floor(time / 1099511627776)) .. five_bytes(time)
end

-- Returns an entry's expiry, its hits and where the next entry starts.
local function read_entry(s, at, newest)
  local a, b, c, d, e = byte(s, at, at + 4)
  local has_hits = e % 2
  local expiry = newest - (newest - ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e - has_hits) / 2) % ERA
  if has_hits == 0 then return expiry, 1, at + 5 end
  return expiry, read_number(s, at + 5)
end

-- A counter is a table {total, time, part, older, first, changed}. Its kind is three functions:
--
--   age(c, t, raw, at)   brings a counter just read up to now
--   add(c, t, hits)
--   wait(c, t, hits)     milliseconds until that many of its hits have come free

local function clear(c)
  c.total = 0
  c.time = 0
  c.part = 0
  c.older = ''
  c.first = false
end

-- Sliding and fixed windows keep a log of when hits expire: c.part of them at c.time, the rest in
-- c.older. c.first is the expiry of the first of those, where that is known.

local function age_log(c, _, raw, at)
  local newest = c.time
  if newest <= now then return clear(c) end
  while at <= #raw do
    local expiry, hits, after = read_entry(raw, at, newest)
    if expiry > now then
      c.older = sub(raw, at)
      c.first = expiry
      return
    end
    c.total = c.total - hits
    at = after
  end
end

local function add_to_log(c, t, hits)
  local expiry, newest, total, part = t.expiry, c.time, c.total, c.part
  if expiry <= newest then -- the same instant, or a clock that stepped back
    expiry = newest
  elseif total > 0 then
    local older = c.older
    local coarse = t.count > EXACT_LIMIT or #older > EXACT_BYTES
    if not (coarse and newest >= expiry - expiry % t.cell) then
      if older == '' then c.first = newest end
      c.older = part == 1 and older .. five_bytes(newest * 2) or older .. five_bytes(newest * 2 + 1) .. number_bytes(part)
      part = 0
    end
  end
  if hits > MAX_HITS - total then
    clear(c)
    c.part = MAX_HITS
    c.total = MAX_HITS
  else
    c.part = part + hits
    c.total = total + hits
  end
  c.time = expiry
end

-- Returns the expiry of the nth hit, the hits in earlier entries, and where its entry starts.
local function seek(c, nth)
  local older, at, earlier = c.older, 1, 0
  while at <= #older do
    local expiry, hits, after = read_entry(older, at, c.time)
    if earlier + hits >= nth then return expiry, earlier, at end
    earlier = earlier + hits
    at = after
  end
  return c.time, earlier, at
end

local function wait_for_log(c, _, hits)
  if hits > c.total - c.part then return c.time - now end
  return (hits == 1 and c.first or seek(c, hits)) - now
end

-- Gives back t.refund hits: the latest, or if there is a t.stamp those that were to expire then.
local function give_back_to_log(c, t)
  local refund, stamp, older = t.refund, t.stamp, c.older
  c.first = false
  if stamp > 0 then
    -- Later hits move a merged entry within its cell. In an exact log, a later entry is another call's.
    local at, cell_end = 1, t.count > EXACT_LIMIT and stamp - stamp % t.cell + t.cell or stamp + 1
    while at <= #older do
      local expiry, hits, after = read_entry(older, at, c.time)
      if expiry >= cell_end then return end
      if expiry >= stamp then
        local left = max(hits - refund, 0)
        c.older = sub(older, 1, at - 1) .. (left > 0 and sub(older, at, at + 4) .. number_bytes(left) or '') .. sub(older, after)
        c.total = c.total - (hits - left)
        return
      end
      at = after
    end
    if c.time < stamp or c.time >= cell_end then return end
    refund = min(refund, c.part)
  end
  if refund >= c.total then return clear(c) end
  c.total = c.total - refund
  local expiry, earlier, at = seek(c, c.total)
  c.time = expiry
  c.part = c.total - earlier
  c.older = sub(older, 1, at - 1)
end

-- A token bucket lacks c.total tokens at c.time. Each millisecond adds t.count to c.part, and each
-- t.window of that is a token, so that no fraction is ever rounded away.
local function make_bucket(t)
  local function refill(c, progress)
    progress = progress + c.part
    local tokens = floor(progress / t.window)
    if tokens >= c.total then return clear(c) end
    c.total = c.total - tokens
    c.part = min(max(progress - tokens * t.window, 0), t.window - 1)
  end

  function t.age(c)
    local elapsed = now - c.time
    if elapsed > 0 then
      c.time = now
      refill(c, elapsed * t.count)
    end
  end

  function t.add(c, _, hits)
    c.time = max(c.time, now)
    c.total = min(c.total + hits, MAX_HITS)
  end

  function t.wait(c, _, hits)
    return c.time - now + min(math.ceil((hits * t.window - c.part) / max(t.count, 1)), ERA)
  end

  function t.give_back(c)
    if t.stamp > 0 then -- time has already given back all but what would take until then to drip in
      refill(c, max(min(t.refund * t.window, (t.stamp - c.time) * t.count), 0))
    elseif t.refund >= c.total then
      clear(c)
    else
      c.total = c.total - t.refund
    end
  end
end

-- When the fixed window that holds now ends.
local function period_end(window, months)
  if months == 0 then
    local origin = window % (7 * DAY) == 0 and 4 * DAY or 0 -- 5 January 1970 was a Monday
    return now - (now - origin) % window + window
  end
  local function start_of(month) -- months count from January 1970
    local year, since_march = 1970 + floor((month - 2) / 12), (month - 2) % 12
    local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
    return (year * 365 + leap_days + floor((153 * since_march + 2) / 5) - 719468) * DAY
  end
  local month = floor(now / (30.436875 * DAY)) + 1 -- the mean month misses by a few days
  while start_of(month) > now do month = month - 1 end
  return start_of(month - month % months + months)
end

-- Terms say what a step asks of its key. Most steps of a batch share a few of them.
local function read_terms(s)
  local action, algorithm, role, stamped, months = byte(s, 1, 5)
  local count, after_count = read_number(s, 6)
  local capacity, after_capacity = read_number(s, after_count)
  local window, after_window = read_number(s, after_capacity)
  local need, after_need = read_number(s, after_window)
  local take, after_take = read_number(s, after_need)
  local t = {
    action = action, role = role, stamped = stamped == 1,
    age = age_log, add = add_to_log, wait = wait_for_log,
    count = count, capacity = capacity, window = window,
    expiry = algorithm == FIXED and period_end(window, months) or now + window,
    cell = algorithm == SLIDING and max(floor(window / 50), 1) or 1,
    need = need, take = take, -- the room to have, and the charge if the call is admitted
    again = need,             -- the room that the same call would need next time
    settles = false,
  }
  if after_take <= #s then -- what a plain charge or look does not have
    local at = after_take
    for _, name in ipairs({'again', 'spend', 'refund', 'stamp'}) do
      local n, after = read_number(s, at)
      t[name] = n
      at = after
    end
    t.settles = t.spend + t.refund > 0 -- these apply whatever the verdict
    t.give_back = give_back_to_log
    t.receipt = sub(s, at)
  end
  if algorithm == TOKEN_BUCKET then make_bucket(t) end
  return t
end

local function read_header(raw)
  local a, b, c, d, e, f, total, part = byte(raw, 1, 8)
  local time = ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
  if total < 128 and part < 128 then return time, total, part, 9 end
  local long_total, at = read_number(raw, 7)
  return time, long_total, read_number(raw, at)
end

local keys, stored = KEYS, nil
if #keys <= 1000 then
  stored = call('MGET', unpack(keys))
else -- more than unpack can be trusted with
  stored = {}
  for k = 1, #keys do stored[k] = call('MGET', keys[k])[1] end
end

-- Tables start with room for a small call, since to grow one costs more than the call.
local reply, replied = {nil, nil, nil, nil, nil, nil, nil, nil}, 0

-- The steps of the call being decided.
local counters, terms, ends = {nil, nil, nil, nil}, {nil, nil, nil, nil}, {nil, nil, nil, nil}
local found, has_room = {nil, nil, nil, nil}, {nil, nil, nil, nil}

-- Decides and charges the call. Each step answers with the hits now counted; then the wait for the
-- next free slot, or -1 if it is over; if it is over or spent, the wait until it would fit; and if
-- asked, when the hits that it charged come free, or 0.
local function decide(steps)
  local denied, any_quota, quota_left = false, false, false
  local group, fits = 1, true
  for i = 1, steps do
    local t, total = terms[i], counters[i].total
    found[i] = total
    if t.need > t.capacity - total then fits = false end
    if ends[i] > 0 then
      for j = group, i do has_room[j] = fits end
      if t.role == ENFORCED then
        denied = denied or not fits
      elseif t.role == QUOTA then
        any_quota = true
        quota_left = quota_left or fits
      end
      group = i + 1
      fits = true
    end
  end
  denied = denied or (any_quota and not quota_left)

  if not denied then
    for i = 1, steps do
      local c, t = counters[i], terms[i]
      local hits = found[i] + t.take - c.total -- a counter named twice pays the larger cost
      if hits > 0 and has_room[i] then
        t.add(c, t, hits)
        c.changed = t
      end
    end
  end

  local n = replied
  for i = 1, steps do
    local c, t = counters[i], terms[i]
    local total, need = c.total, t.need
    local over = need > t.capacity - found[i]
    reply[n + 1] = total
    n = n + 2
    reply[n] = over and -1 or total > 0 and t.wait(c, t, 1) or 0
    if over or t.again > need then
      local excess = min(total - (t.capacity - t.again), total)
      n = n + 1
      reply[n] = excess > 0 and t.wait(c, t, excess) or 0
    end
    if t.stamped then
      local charged = t.settles and t.spend > 0 or t.take > 0 and has_room[i] and not denied
      n = n + 1
      reply[n] = charged and total > 0 and now + t.wait(c, t, total) or 0
    end
  end
  replied = n
end

-- Does a step that counts nothing, and returns its one answer.
local function errand(k, t)
  local raw = stored[k]
  if t.action == KEEP_RECEIPT then
    local expiry = min(t.stamp, now + HOUR)
    if expiry > now then call('PSETEX', keys[k], string.format('%d', expiry - now + spare_ttl), time_bytes(expiry) .. t.receipt) end
  elseif t.action ~= TAKE_RECEIPT then -- a write that changes no count, which a full or read-only server refuses
    call('SET', keys[k], '', 'PX', '1', 'NX')
  elseif raw and raw ~= '' then
    stored[k] = false
    call('DEL', keys[k])
    if read_header(sub(raw, 1, 6) .. '\0\0') > now then return sub(raw, 7) end
  end
  return ''
end

local plan, opened, known_terms, steps = ARGV[2], {nil, nil, nil, nil}, {nil, nil, nil, nil}, 0
for at = 1, #plan, 5 do
  local k1, k2, t1, t2, ending = byte(plan, at, at + 4)
  local k, number = k1 * 256 + k2, t1 * 256 + t2
  local t = known_terms[number]
  if not t then
    t = read_terms(ARGV[2 + number])
    known_terms[number] = t
  end

  if t.action == COUNT then
    local c, raw = opened[k], stored[k]
    if not c and raw and raw ~= '' then
      local time, total, part, older_at = read_header(raw)
      c = {total = total, time = time, part = part, older = '', first = false, changed = false}
      t.age(c, t, raw, older_at)
    elseif not c then
      c = {total = 0, time = 0, part = 0, older = '', first = false, changed = false}
    end
    opened[k] = c
    if t.settles and t.spend > 0 then
      t.add(c, t, t.spend)
      c.changed = t
    elseif t.settles and c.total > 0 and (t.stamp == 0 or t.stamp > now) then
      t.give_back(c, t)
      c.changed = t
    end
    steps = steps + 1
    counters[steps] = c
    terms[steps] = t
    ends[steps] = ending
    if ending == ENDS_CALL then
      decide(steps)
      steps = 0
    end
  else
    replied = replied + 1
    reply[replied] = errand(k, t)
  end
end

-- Each changed counter is written once, with its TTL in the same command. Counters on the same
-- terms mostly have the same time and TTL, so the terms keep the texts of those.
for k = 1, #keys do
  local c = opened[k]
  local t = c and c.changed
  if t and c.total == 0 then
    call('DEL', keys[k])
  elseif t then
    local time, total, part, texts = c.time, c.total, c.part, t.texts
    local ttl = t.wait(c, t, total)
    if not texts or texts[1] ~= time or texts[2] ~= ttl then
      texts = {time, ttl, time_bytes(time), string.format('%d', ttl + spare_ttl)}
      t.texts = texts
    end
    local counts = total < 128 and part < 128 and char(total, part) or number_bytes(total) .. number_bytes(part)
    call('PSETEX', keys[k], texts[4], texts[3] .. counts .. c.older)
  end
end

return reply
