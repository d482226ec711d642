-- All of rls's counting. One run decides a batch of calls, in order.
--
--   KEYS        every key that the batch names, once each
--   ARGV[1]     '' to use this server's clock, or a virtual time in milliseconds
--   ARGV[2]     the steps, five bytes each: key number (2), terms number (2), what the step ends (1)
--   ARGV[3...]  the terms that the steps refer to (see read_terms)
--
-- script.go writes these and reads the reply. This file also runs on miniredis, whose Lua has no
-- struct or bit library and gets `a, b = x, y` wrong unless a and b are new locals.

local byte, char, sub = string.byte, string.char, string.sub
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local COUNT, KEEP_RECEIPT, TAKE_RECEIPT = 0, 1, 2 -- and 3, a probe
local SLIDING, FIXED, TOKEN_BUCKET = 0, 1, 2
local ENFORCED, QUOTA = 0, 1 -- and 2, shadow
local ENDS_CALL = 2 -- 0 ends nothing, 1 a group

local HOUR, DAY = 3600000, 86400000
local MAX_HITS = 9007199254740992 -- 2^53: a Lua number counts no further
local ERA = 549755813888 -- 2^39 ms, 17 years: what an entry's stamp can hold
local EXACT_LIMIT = 128
local EXACT_BYTES = 128 * 13 -- no log of 128 entries is longer

local now, spare_ttl = tonumber(ARGV[1]), DAY -- keys must outlive a virtual clock that stands still
if not now then
  local time = redis.call('TIME')
  now = tonumber(time[1]) * 1000 + floor(tonumber(time[2]) / 1000)
  spare_ttl = 0
end

-- Stored form, version 1. A number is a base-128 varint; a time is six bytes of Unix milliseconds.
--
--   log      time its newest entry expires, total hits, that entry's hits, older entries (oldest first)
--   entry    five bytes (expiry modulo ERA, doubled, plus 1 if a number of hits follows; else 1 hit)
--   bucket   time of its last change, tokens missing, progress towards the next token
--   receipt  time it expires, then bytes that only Go reads
--
-- A call reads a log's two ends and copies the rest unread, so a full counter costs little more
-- than an empty one.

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
  local low, high = n % 16777216, n / 16777216
  high = high - high % 1
  local b, d, e = high % 256, low % 65536, low % 256
  return char((high - b) / 256, b, (low - d) / 65536, (d - e) / 256, e)
end

local function read_time(s)
  local a, b, c, d, e, f = byte(s, 1, 6)
  return ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
end

local function time_bytes(time)
  return char(floor(time / (2 * ERA))) .. five_bytes(time % (2 * ERA))
end

-- Returns an entry's expiry, its hits and where the next entry starts.
local function read_entry(s, at, newest)
  local a, b, c, d, e = byte(s, at, at + 4)
  local has_hits = e % 2
  local stamp = ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e - has_hits) / 2
  local expiry = newest - (newest - stamp) % ERA
  if has_hits == 0 then return expiry, 1, at + 5 end
  return expiry, read_number(s, at + 5)
end

local function entry_bytes(expiry, hits)
  if hits == 1 then return five_bytes(expiry % ERA * 2) end
  return five_bytes(expiry % ERA * 2 + 1) .. number_bytes(hits)
end

-- The calendar, for fixed windows. Months count from January 1970.

local function month_start(month)
  local year, since_march = 1970 + floor((month - 2) / 12), (month - 2) % 12
  local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
  return (year * 365 + leap_days + floor((153 * since_march + 2) / 5) - 719468) * DAY
end

local function period_end(window, months)
  if months > 0 then
    local month = floor(now / (30.436875 * DAY)) + 1 -- the mean month misses by a few days
    while month_start(month) > now do month = month - 1 end
    return month_start(month - month % months + months)
  end
  local origin = window % (7 * DAY) == 0 and 4 * DAY or 0 -- 5 January 1970 was a Monday
  return now - (now - origin) % window + window
end

-- A counter is a table {total, time, part, older, changed}, and its kind a table of functions:
--
--   age(c, t, raw, at)   brings a counter just read up to now
--   add(c, t, hits)
--   wait(c, t, hits)     milliseconds until that many of its hits have come free
--   refund(c, hits)      gives back the latest hits
--   release(c, t)        gives back t.refund of the hits that were to come free at t.stamp

local function clear(c)
  c.total = 0
  c.time = 0
  c.part = 0
  c.older = ''
end

-- Sliding and fixed windows keep a log of when hits expire: c.part of them at c.time, the rest
-- in c.older.
local log = {}

function log.age(c, _, raw, at)
  if c.time <= now then return clear(c) end
  while at <= #raw do
    local expiry, hits, after = read_entry(raw, at, c.time)
    if expiry > now then
      c.older = sub(raw, at)
      return
    end
    c.total = c.total - hits
    at = after
  end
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

function log.add(c, t, hits)
  local expiry, newest = t.expiry, c.time
  if expiry <= newest then -- the same instant, or a clock that stepped back
    expiry = newest
  elseif c.total > 0 then
    local coarse = t.count > EXACT_LIMIT or #c.older > EXACT_BYTES
    if not (coarse and newest >= expiry - expiry % t.cell) then
      c.older = c.older .. entry_bytes(newest, c.part)
      c.part = 0
    end
  end
  c.time = expiry
  if hits > MAX_HITS - c.total then
    c.older = ''
    c.part = MAX_HITS
    c.total = MAX_HITS
  else
    c.part = c.part + hits
    c.total = c.total + hits
  end
end

function log.wait(c, _, hits)
  if c.older == '' or hits > c.total - c.part then return c.time - now end
  return seek(c, hits) - now
end

function log.refund(c, hits)
  if hits >= c.total then return clear(c) end
  c.total = c.total - hits
  local expiry, earlier, at = seek(c, c.total)
  c.time = expiry
  c.part = c.total - earlier
  c.older = sub(c.older, 1, at - 1)
end

function log.release(c, t)
  -- Later hits may have moved the entry, but not out of its cell.
  local older, at, cell_end = c.older, 1, t.stamp - t.stamp % t.cell + t.cell
  while at <= #older do
    local expiry, hits, after = read_entry(older, at, c.time)
    if expiry >= cell_end then return end
    if expiry >= t.stamp then
      local left = max(hits - t.refund, 0)
      c.older = sub(older, 1, at - 1) .. (left > 0 and entry_bytes(expiry, left) or '') .. sub(older, after)
      c.total = c.total - (hits - left)
      return
    end
    at = after
  end
  if c.time >= t.stamp and c.time < cell_end then log.refund(c, min(t.refund, c.part)) end
end

-- A token bucket lacks c.total tokens at c.time. Each millisecond adds t.count to c.part, and each
-- t.window of that is a token, so that no fraction is ever rounded away.
local bucket = {}

local function refill(c, t, progress)
  progress = progress + c.part
  local tokens = floor(progress / t.window)
  if tokens >= c.total then return clear(c) end
  c.total = c.total - tokens
  c.part = min(max(progress - tokens * t.window, 0), t.window - 1)
end

function bucket.age(c, t)
  local elapsed = now - c.time
  if elapsed > 0 then
    c.time = now
    refill(c, t, elapsed * t.count)
  end
end

function bucket.add(c, _, hits)
  c.time = max(c.time, now)
  c.total = min(c.total + hits, MAX_HITS)
end

function bucket.wait(c, t, hits)
  return c.time - now + min(ceil((hits * t.window - c.part) / max(t.count, 1)), ERA)
end

function bucket.refund(c, hits)
  if hits >= c.total then return clear(c) end
  c.total = c.total - hits
end

function bucket.release(c, t)
  -- Time has already given back all but what would take until t.stamp to drip in.
  refill(c, t, min(t.refund * t.window, (t.stamp - max(c.time, now)) * t.count))
end

-- Terms say what a step asks of its key. Most steps of a batch share a few of them.
local function read_terms(s)
  local action, algorithm, role, stamped, months = byte(s, 1, 5)
  local numbers, at = {0, 0, 0, 0, 0, 0, 0, 0, 0}, 6
  for i = 1, 9 do
    local n, after = read_number(s, at)
    numbers[i] = n
    at = after
  end
  local count, capacity, window, spend, refund, need, take, again, stamp = unpack(numbers)
  return {
    action = action, role = role, stamped = stamped == 1,
    kind = algorithm == TOKEN_BUCKET and bucket or log,
    count = count, capacity = capacity, window = window,
    expiry = algorithm == FIXED and period_end(window, months) or now + window,
    cell = algorithm == SLIDING and max(floor(window / 50), 1) or 1,
    spend = spend, refund = refund, -- applied whatever the verdict
    need = need, take = take,       -- the room to have, and the charge if the call is admitted
    again = again,                  -- the room that the same call would need next time
    stamp = stamp,
    receipt = action == KEEP_RECEIPT and sub(s, at),
  }
end

local stored
if #KEYS <= 1000 then
  stored = redis.call('MGET', unpack(KEYS))
else -- more than unpack can be trusted with
  stored = {}
  for k = 1, #KEYS do stored[k] = redis.call('MGET', KEYS[k])[1] end
end

local function open(raw, t)
  local c = {total = 0, time = 0, part = 0, older = '', changed = false}
  if raw and raw ~= '' then
    local total, at = read_number(raw, 7)
    local part, after = read_number(raw, at)
    c.time = read_time(raw)
    c.total = total
    c.part = part
    t.kind.age(c, t, raw, after)
  end
  return c
end

local function settle(c, t)
  if t.spend > 0 then
    t.kind.add(c, t, t.spend)
  elseif c.total == 0 then
    return
  elseif t.stamp == 0 then
    t.kind.refund(c, t.refund)
  elseif t.stamp > now then
    t.kind.release(c, t)
  end
  c.changed = t
end

local reply, replied = {}, 0

-- The steps of the call being decided.
local counters, terms, ends, found, has_room = {}, {}, {}, {}, {}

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
        t.kind.add(c, t, hits)
        c.changed = t
      end
    end
  end

  for i = 1, steps do
    local c, t = counters[i], terms[i]
    local total, wait = c.total, t.kind.wait
    local over = t.need > t.capacity - found[i]
    reply[replied + 1] = total
    reply[replied + 2] = over and -1 or total > 0 and wait(c, t, 1) or 0
    replied = replied + 2
    if over or t.again > t.need then
      local excess = min(total - (t.capacity - t.again), total)
      replied = replied + 1
      reply[replied] = excess > 0 and wait(c, t, excess) or 0
    end
    if t.stamped then
      local charged = t.spend > 0 or t.take > 0 and has_room[i] and not denied
      replied = replied + 1
      reply[replied] = charged and total > 0 and now + wait(c, t, total) or 0
    end
  end
end

local function ttl_text(ttl)
  return string.format('%d', ttl + spare_ttl)
end

-- Does a step that counts nothing, and returns its one answer.
local function errand(k, t)
  if t.action == KEEP_RECEIPT then
    local expiry = min(t.stamp, now + HOUR)
    if expiry > now then redis.call('SET', KEYS[k], time_bytes(expiry) .. t.receipt, 'PX', ttl_text(expiry - now)) end
  elseif t.action == TAKE_RECEIPT then
    local raw = stored[k]
    if raw and raw ~= '' then
      stored[k] = false
      redis.call('DEL', KEYS[k])
      if read_time(raw) > now then return sub(raw, 7) end
    end
  else -- a write that changes no count, which a full or read-only server refuses
    redis.call('SET', KEYS[k], '', 'PX', '1', 'NX')
  end
  return ''
end

local plan, opened, known_terms, steps = ARGV[2], {}, {}, 0
for at = 1, #plan, 5 do
  local k1, k2, t1, t2, ending = byte(plan, at, at + 4)
  local k, number = k1 * 256 + k2, t1 * 256 + t2
  local t = known_terms[number]
  if not t then
    t = read_terms(ARGV[2 + number])
    known_terms[number] = t
  end
  if t.action == COUNT then
    local c = opened[k]
    if not c then
      c = open(stored[k], t)
      opened[k] = c
    end
    if t.spend + t.refund > 0 then settle(c, t) end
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

-- Each changed counter is written once, with the TTL in the same command. A batch has few
-- distinct times, so their texts are made once.
local time_texts, ttl_texts = {}, {}
for k = 1, #KEYS do
  local c = opened[k]
  local t = c and c.changed
  if t and c.total == 0 then
    redis.call('DEL', KEYS[k])
  elseif t then
    local time, ttl = c.time, t.kind.wait(c, t, c.total)
    if not time_texts[time] then time_texts[time] = time_bytes(time) end
    if not ttl_texts[ttl] then ttl_texts[ttl] = ttl_text(ttl) end
    local counts = c.total < 128 and c.part < 128 and char(c.total, c.part) or number_bytes(c.total) .. number_bytes(c.part)
    redis.call('SET', KEYS[k], time_texts[time] .. counts .. c.older, 'PX', ttl_texts[ttl])
  end
end

return reply
