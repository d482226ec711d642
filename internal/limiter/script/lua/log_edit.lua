-- What goes inside a log: searching it, inserting hits, and giving them back.

log_edit = lazily(function()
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

  -- After the clock has stepped back, some hits seem to lie in the future. They were made before
  -- now, so they must expire within one window.
  local function undo_clock_step(counter, params)
    local _, _, hits_before, position = find_entry(counter, math.huge, params.latest_expiry)
    truncate(counter, position, hits_before, params.latest_expiry)
    counter.changed_by = params
  end

  -- Fills the counter as far as it can count.
  local function saturate(counter, expiry)
    counter.used = MAX_HITS
    truncate(counter, 1, 0, max(expiry, counter.newest_expiry))
  end

  -- Adds hits that expire before the newest entry.
  local function insert(counter, params, hits, expiry)
    local next_expiry, next_hits, _, position, after = find_entry(counter, math.huge, expiry)
    if expiry < next_expiry and not may_merge(counter, params, expiry, next_expiry) then
      splice(counter, position, position, entry_bytes(expiry, hits))
    elseif after then
      splice(counter, position, after, entry_bytes(next_expiry, next_hits + hits))
    else
      counter.newest_hits = next_hits + hits
    end
    counter.used = counter.used + hits
  end

  local function give_back_latest(counter, hits)
    local left = counter.used - min(hits, counter.used)
    local expiry, _, hits_before, position = find_entry(counter, left, math.huge)
    counter.used = left
    truncate(counter, position, hits_before, left > 0 and expiry or 0)
  end

  -- A refund gives back the latest hits. A release gives back those that were to expire at
  -- params.charged_expiry, if they are still there.
  local function give_back(counter, params)
    if params.action == 'refund' then return give_back_latest(counter, params.cost) end

    local charged_expiry = params.charged_expiry
    local expiry, found_hits, _, position, after = find_entry(counter, math.huge, charged_expiry)
    -- Under a large limit, later hits may have moved the entry within its cell. Under a small one,
    -- a later entry belongs to another call.
    local cell = params.count > EXACT_HITS and params.cell or 1
    if expiry < charged_expiry or charged_expiry < expiry - expiry % cell then return end

    local hits = min(params.cost, found_hits)
    if not after then return give_back_latest(counter, hits) end
    splice(counter, position, after, hits < found_hits and entry_bytes(expiry, found_hits - hits) or '')
    counter.used = counter.used - hits
  end

  return {find_entry = find_entry, undo_clock_step = undo_clock_step, saturate = saturate, insert = insert, give_back = give_back}
end)
