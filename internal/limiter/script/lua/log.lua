-- Sliding and fixed windows. Both keep a log of when their hits expire, and differ only in the
-- expiry that a new hit gets. An open log is a table:
--
--   used           the hits that count now
--   newest_expiry  when the newest entry expires
--   newest_hits    the hits of that entry
--   older          all other entries as they are stored, oldest first
--   oldest_expiry  when the first of those expires, or false if it has not been read
--   changed_by     the parameters of the last operation that changed it, or false
--
-- A plain call reads only the two ends of the log and copies the rest as bytes, so a full counter
-- costs little more than an empty one. Anything that goes inside the log is in log_edit.lua.

-- Under a limit up to this, each hit keeps its own millisecond. Under a larger one, hits in the same
-- fiftieth of the window (a cell) share one entry, which expires with the last of them.
local EXACT_HITS = 128
local EXACT_BYTES = EXACT_HITS * 13 -- an entry has at most 13 bytes
local CELLS = 50

-- Returns the functions of log_edit.lua, which defines it.
local log_edit

-- Returns an entry's expiry, its hits, and the position after it.
local function read_entry(entries, position, newest_expiry)
  local a, b, c, d, e = byte(entries, position, position + 4)
  if not e then return nil end
  local has_hits = e % 2
  local expiry_in_era = ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e - has_hits) / 2
  local expiry = newest_expiry - (newest_expiry - expiry_in_era) % ERA
  if has_hits == 0 then return expiry, 1, position + 5 end
  local hits, after = read_number(entries, position + 5)
  if not hits then return nil end
  return expiry, hits, after
end

local function entry_bytes(expiry, hits)
  if hits == 1 then return five_bytes(expiry * 2) end
  return five_bytes(expiry * 2 + 1) .. number_bytes(hits)
end

-- Reports whether hits with two different expiries may share an entry.
local function may_merge(counter, params, earlier, later)
  local merging = counter.used > params.merge_above or #counter.older > EXACT_BYTES
  return merging and earlier >= later - later % params.cell
end

-- Works out what all operations with these parameters share.
local function prepare_log(params)
  local reported_at = now - (params.age or 0)
  params.expiry = reported_at + params.window
  if params.algorithm == 'fixed' or params.calendar then
    params.expiry = calendar_end(reported_at, params)
  end
  params.cell = params.algorithm == 'fixed' and 1 or max(floor(params.window / CELLS), 1)
  -- Where hits may be given back, the first EXACT_HITS stay exact under a large limit too. Another
  -- replica may still have a small limit, and must find its hits again.
  params.merge_above = params.count <= EXACT_HITS and MAX_HITS or params.want_expiry and EXACT_HITS or 0
  local longest_window = params.months and params.months * 31 * DAY or params.window
  -- In a time zone, a day can have 25 hours. A release does not know the zone, but it knows its expiry.
  params.latest_expiry = max(now + longest_window, params.expiry, params.charged_expiry or 0)
end

-- Returns the counter without its expired hits, or nil if the stored value is damaged.
local function open_log(stored, params)
  local counter = {used = 0, newest_expiry = 0, newest_hits = 0, older = '', oldest_expiry = false, changed_by = false}
  if not stored then return counter end
  local newest_expiry, used, newest_hits, position = read_header(stored)
  if not newest_expiry or newest_hits == 0 then return nil end
  if newest_expiry <= now then return counter end

  while position <= #stored do
    local expiry, hits, after = read_entry(stored, position, newest_expiry)
    if not expiry then return nil end
    if expiry > now then
      counter.older = sub(stored, position)
      counter.oldest_expiry = expiry
      break
    end
    used = used - hits
    position = after
  end
  local has_older = position <= #stored
  if used < newest_hits or has_older ~= (used > newest_hits) then return nil end
  counter.used = used
  counter.newest_expiry = newest_expiry
  counter.newest_hits = newest_hits

  if newest_expiry > params.latest_expiry then log_edit().undo_clock_step(counter, params) end
  return counter
end

-- Adds hits. Those of a denied call expire with the newest hit, or on an empty counter when the
-- calendar window ends. A client that keeps trying therefore cannot extend its own wait.
local function add_to_log(counter, params, hits)
  local used, newest_expiry, expiry = counter.used, counter.newest_expiry, params.expiry
  if params.denied and not params.calendar then
    expiry = used > 0 and newest_expiry or calendar_end(now, params)
  end
  if hits > MAX_HITS - used then return log_edit().saturate(counter, expiry) end
  if expiry < newest_expiry then return log_edit().insert(counter, params, hits, expiry) end

  if used > 0 and expiry > newest_expiry and not may_merge(counter, params, newest_expiry, expiry) then
    counter.oldest_expiry = counter.older == '' and newest_expiry or counter.oldest_expiry
    counter.older = counter.older .. entry_bytes(newest_expiry, counter.newest_hits)
    counter.newest_hits = hits
  else
    counter.newest_hits = counter.newest_hits + hits
  end
  counter.newest_expiry = expiry
  counter.used = used + hits
end

-- Returns the milliseconds until that many of the counter's hits have expired.
local function wait_for_log(counter, _, hits)
  if hits > counter.used - counter.newest_hits then return counter.newest_expiry - now end
  if hits == 1 and counter.oldest_expiry then return counter.oldest_expiry - now end
  return max(log_edit().find_entry(counter, hits, math.huge) - now, 0) -- a damaged entry may lie in the past
end

local log = {
  prepare = prepare_log,
  open = open_log,
  add = add_to_log,
  wait = wait_for_log,
  -- Returns when the hits that were just added expire, as a release must name it.
  expiry = function(_, params) return params.expiry end,
  give_back = function(counter, params) log_edit().give_back(counter, params) end,
  -- Returns the value to store, and its TTL.
  encode = function(counter)
    return counter_bytes(counter.newest_expiry, counter.used, counter.newest_hits, counter.older), counter.newest_expiry - now
  end,
}
