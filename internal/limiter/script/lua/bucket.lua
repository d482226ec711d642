-- The token bucket. It has the same functions as a log. An open bucket is a table:
--
--   used              the tokens that are missing, plus the overdraft
--   progress          towards the next token. Each millisecond adds params.count, and params.window
--                     of it make a token, so no fraction is ever rounded away
--   overdraft         the costs of denied calls. They are not refilled, but all expire at once, so
--                     that a client that keeps trying cannot run up a debt without end
--   overdraft_expiry  when they do
--   changed_by        the parameters of the last operation that changed it, or false

local token_bucket = lazily(function()
  local bucket = {}

  local function missing(counter)
    return counter.used - counter.overdraft
  end

  -- Returns the milliseconds that it takes to refill that many tokens.
  local function refill_time(params, tokens, progress)
    if tokens <= 0 then return 0 end
    return min(math.ceil((tokens * params.window - progress) / max(params.count, 1)), ERA)
  end

  local function refill(counter, params, progress)
    progress = progress + counter.progress
    local tokens = floor(progress / params.window)
    if tokens >= missing(counter) then
      counter.used = counter.overdraft
      counter.progress = 0
    else
      counter.used = counter.used - tokens
      counter.progress = min(max(progress - tokens * params.window, 0), params.window - 1)
    end
  end

  function bucket.prepare(params)
    params.burst = params.burst or 0
    params.expiry = now - (params.age or 0) + refill_time(params, params.cost, 0)
    -- A bucket's calendar window is as many of its windows as it takes to fill.
    params.period = min(params.window * max(math.ceil(params.burst / max(params.count, 1)), 1), ERA)
  end

  -- Returns the bucket as it is now, or nil if the stored value is damaged.
  function bucket.open(stored, params)
    local counter = {used = params.initial or 0, progress = 0, overdraft = 0, overdraft_expiry = 0, changed_by = false}
    if not stored then return counter end
    local updated_at, missing_tokens, progress, position = read_header(stored)
    if not updated_at or progress >= params.window then return nil end
    counter.used = missing_tokens
    counter.progress = progress

    if position <= #stored then
      local overdraft_expiry = read_time(stored, position)
      local overdraft, after = read_number(stored, position + 6)
      if not overdraft_expiry or after ~= #stored + 1 or overdraft > MAX_HITS - missing_tokens then return nil end
      if overdraft_expiry > now then
        counter.used = missing_tokens + overdraft
        counter.overdraft = overdraft
        counter.overdraft_expiry = overdraft_expiry
      end
    end

    if updated_at <= now then
      refill(counter, params, (now - updated_at) * params.count)
    else
      -- The clock has stepped back. Refilling goes on from now, and the overdraft keeps its length.
      counter.overdraft_expiry = counter.overdraft_expiry - (updated_at - now)
      counter.changed_by = params
    end
    return counter
  end

  local function overdraw(counter, params, hits)
    if counter.overdraft == 0 then counter.overdraft_expiry = calendar_end(now, params.period) end
    counter.overdraft = counter.overdraft + hits
    counter.used = counter.used + hits
    if counter.used <= params.burst then return end
    -- Past its size, the bucket stays closed until the overdraft expires. That is no sooner than
    -- the missing tokens would have been refilled.
    counter.overdraft_expiry = max(counter.overdraft_expiry, now + refill_time(params, missing(counter), counter.progress))
    counter.overdraft = counter.used
    counter.progress = 0
  end

  function bucket.add(counter, params, hits)
    hits = min(hits, MAX_HITS - counter.used)
    if params.denied then
      overdraw(counter, params, hits)
    else
      counter.used = counter.used + hits
    end
  end

  -- Returns when the tokens that are missing now will all be back.
  function bucket.expiry(counter, params)
    return now + refill_time(params, missing(counter), counter.progress)
  end

  -- Returns the milliseconds until counter.used has fallen by that many hits.
  function bucket.wait(counter, params, hits)
    local by_refill = refill_time(params, hits, counter.progress)
    if counter.overdraft == 0 then return by_refill end
    local with_overdraft = max(counter.overdraft_expiry - now, refill_time(params, hits - counter.overdraft, counter.progress))
    if hits > missing(counter) then return with_overdraft end
    return min(by_refill, with_overdraft)
  end

  -- A refund gives back the overdraft first. A release gives back the part of its charge that time
  -- has not yet refilled.
  function bucket.give_back(counter, params)
    if params.action == 'release' then
      return refill(counter, params, min(params.cost * params.window, (params.charged_expiry - now) * params.count))
    end
    counter.overdraft = max(counter.overdraft - params.cost, 0)
    counter.used = max(counter.used - params.cost, 0)
    if missing(counter) == 0 then counter.progress = 0 end
  end

  -- Returns the value to store, and its TTL.
  function bucket.encode(counter, params)
    local overdraft = ''
    if counter.overdraft > 0 then overdraft = time_bytes(counter.overdraft_expiry) .. number_bytes(counter.overdraft) end
    return counter_bytes(now, missing(counter), counter.progress, overdraft), bucket.wait(counter, params, counter.used)
  end

  return bucket
end)
