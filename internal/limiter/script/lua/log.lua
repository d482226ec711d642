-- Sliding and fixed windows. Both keep a log of when their hits expire, and differ only in the
-- expiry that a new hit gets. An open log is a table:
--
--   used           the hits that count now
--   newest_expiry  when the newest entry expires
--   newest_hits    the hits of that entry
--   older          all other entries as they are stored, oldest first
--   oldest_expiry  when the first of those expires, or false if it has not been read
--
-- A plain call reads only the two ends of the log and copies the rest as bytes, so a full counter
-- costs little more than an empty one.

local log = {}

-- Up to this many hits, each keeps its own millisecond. Beyond it, hits that fall in the same
-- fiftieth of the window (a cell) share one entry, which expires with the last of them.
local EXACT_HITS = 128
local EXACT_BYTES = EXACT_HITS * 13 -- an entry has at most 13 bytes
local CELLS = 50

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
  if hits == 0 then return '' end
  if hits == 1 then return five_bytes(expiry * 2) end
  return five_bytes(expiry * 2 + 1) .. number_bytes(hits)
end

-- Finds the first entry that holds the nth hit or expires at or after a time; pass math.huge for
-- the one that does not matter. Returns the entry's expiry, its hits, the hits before it, and its
-- start and end in counter.older. The newest entry, which is the last resort, has no end.
local function find_entry(counter, nth, time)
  local position = 1
  local hits_before = 0
  while true do
    local expiry, hits, after = read_entry(counter.older, position, counter.newest_expiry)
    if not expiry or hits_before + hits > counter.used - counter.newest_hits then
      return counter.newest_expiry, counter.newest_hits, hits_before, position, nil
    end
    if hits_before + hits >= nth or expiry >= time then
      return expiry, hits, hits_before, position, after
    end
    hits_before = hits_before + hits
    position = after
  end
end

-- Replaces the bytes of counter.older from position up to, but not including, after.
local function splice(counter, position, after, bytes)
  counter.older = sub(counter.older, 1, position - 1) .. bytes .. sub(counter.older, after)
  counter.oldest_expiry = false
end

-- Drops the entries from position on, and puts whatever is still used in a newest entry.
local function truncate(counter, position, hits_before, expiry)
  splice(counter, position, #counter.older + 1, '')
  counter.newest_expiry = expiry
  counter.newest_hits = counter.used - hits_before
end

-- Works out what all operations with these parameters share.
function log.prepare(params)
  local reported_at = now - (params.age or 0)
  params.expiry = reported_at + params.window
  if params.algorithm == 'fixed' or params.calendar then
    params.expiry = calendar_end(reported_at, params.window, params.months)
  end
  params.cell = params.algorithm == 'fixed' and 1 or max(floor(params.window / CELLS), 1)
  params.latest_expiry = now + (params.months and params.months * 31 * DAY or params.window)
end

-- Returns the counter without its expired hits, or nil if the stored value is damaged.
function log.open(stored, params)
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
  if used < newest_hits or (used == newest_hits) ~= (counter.older == '') then return nil end
  counter.used = used
  counter.newest_expiry = newest_expiry
  counter.newest_hits = newest_hits

  -- If the clock has stepped back, some hits seem to lie in the future. They were made before now,
  -- so they expire within one window.
  if newest_expiry > params.latest_expiry then
    local _, _, hits_before, first_too_late = find_entry(counter, math.huge, params.latest_expiry)
    truncate(counter, first_too_late, hits_before, params.latest_expiry)
    counter.changed_by = params
  end
  return counter
end

-- Reports whether hits with these two expiries go in one entry. Hits are never merged while the
-- counter is within EXACT_HITS, even under a larger limit: another replica may have a smaller one,
-- and must find its hits again to release them.
local function share_entry(counter, params, expiry, other_expiry)
  if expiry == other_expiry then return true end
  local merging = params.count > EXACT_HITS and counter.used > EXACT_HITS or #counter.older > EXACT_BYTES
  return merging and floor(expiry / params.cell) == floor(other_expiry / params.cell)
end

local function add_at(counter, params, hits, expiry)
  if hits > MAX_HITS - counter.used then
    counter.used = MAX_HITS
    truncate(counter, 1, 0, max(expiry, counter.newest_expiry))
    return
  end

  if counter.used == 0 then
    counter.newest_expiry = expiry
    counter.newest_hits = hits
  elseif share_entry(counter, params, expiry, counter.newest_expiry) then
    counter.newest_expiry = max(expiry, counter.newest_expiry)
    counter.newest_hits = counter.newest_hits + hits
  elseif expiry > counter.newest_expiry then
    if counter.older == '' then counter.oldest_expiry = counter.newest_expiry end
    counter.older = counter.older .. entry_bytes(counter.newest_expiry, counter.newest_hits)
    counter.newest_expiry = expiry
    counter.newest_hits = hits
  else
    local next_expiry, next_hits, _, position, after = find_entry(counter, math.huge, expiry)
    if after and share_entry(counter, params, expiry, next_expiry) then
      splice(counter, position, after, entry_bytes(next_expiry, next_hits + hits))
    else
      splice(counter, position, position, entry_bytes(expiry, hits))
    end
  end
  counter.used = counter.used + hits
end

-- Adds hits. Those of a denied call expire with the newest hit, or on an empty counter when the
-- calendar window ends. A client that keeps trying therefore cannot extend its own wait.
function log.add(counter, params, hits)
  local expiry = params.expiry
  if params.denied and not params.calendar then
    expiry = counter.used > 0 and counter.newest_expiry or calendar_end(now, params.window, params.months)
  end
  add_at(counter, params, hits, expiry)
end

-- Returns when the hits that were just added expire, as a release must name it.
function log.expiry(_, params)
  return params.expiry
end

-- Returns the milliseconds until that many of the counter's hits have expired.
function log.wait(counter, _, hits)
  if hits > counter.used - counter.newest_hits then return counter.newest_expiry - now end
  if hits == 1 and counter.oldest_expiry then return counter.oldest_expiry - now end
  return find_entry(counter, hits, math.huge) - now
end

-- Gives back the latest hits.
function log.refund(counter, _, hits)
  local left = counter.used - min(hits, counter.used)
  local expiry, _, hits_before, position = find_entry(counter, left, math.huge)
  counter.used = left
  truncate(counter, position, hits_before, left > 0 and expiry or 0)
end

-- Gives back the hits that were to expire at params.charged_expiry, if they are still there.
function log.release(counter, params, hits)
  local expiry, found_hits, _, position, after = find_entry(counter, math.huge, params.charged_expiry)
  -- Under a large limit, later hits may have moved the entry within its cell. Under a small one, a
  -- later entry belongs to another call.
  local cell = params.count > EXACT_HITS and params.cell or 1
  if expiry < params.charged_expiry or floor(expiry / cell) ~= floor(params.charged_expiry / cell) then return end

  hits = min(hits, found_hits)
  if after then
    splice(counter, position, after, entry_bytes(expiry, found_hits - hits))
    counter.used = counter.used - hits
  else
    log.refund(counter, params, hits)
  end
end

function log.encode(counter)
  return header_bytes(counter.newest_expiry, counter.used, counter.newest_hits) .. counter.older
end
