-- The token bucket. It has the same functions as a log. An open bucket is a table:
--
--   used         the tokens that are missing, and those that are held
--   progress     towards the next token. Each millisecond adds the rate, and params.window of it
--                make a token, so no fraction is ever rounded away
--   rate         params.count of the last limit that took tokens
--   held         tokens that are not refilled, but all come back at once
--   held_until   when they do
--   changed_by   the parameters of the last operation that changed it, or false
--
-- Two kinds of token are held. One is the costs of denied calls, so that a client that keeps trying
-- cannot run up a debt without end. The other is what a slower limit had taken when a request's
-- own limit came, so that the faster rate does not refill it.

local token_bucket = lazily(function()
  local bucket = {}

  local function missing(counter)
    return counter.used - counter.held
  end

  -- The file's limit refills at its own rate. A request's own limit cannot speed up another's refill.
  local function refill_rate(counter, params)
    return params.override and min(params.count, counter.rate) or params.count
  end

  -- Returns the milliseconds that it takes to refill that many tokens.
  local function refill_time(counter, params, tokens)
    if tokens <= 0 then return 0 end
    return min(math.ceil((tokens * params.window - counter.progress) / max(refill_rate(counter, params), 1)), ERA)
  end

  local function refill(counter, params, progress)
    progress = progress + counter.progress
    local tokens = floor(progress / params.window)
    if tokens >= missing(counter) then
      counter.used = counter.held
      counter.progress = 0
    else
      counter.used = counter.used - tokens
      counter.progress = min(max(progress - tokens * params.window, 0), params.window - 1)
    end
  end

  local function hold_all(counter, held_until)
    counter.held = counter.used
    counter.held_until = held_until
    counter.progress = 0
  end

  function bucket.prepare(params)
    params.burst = params.burst or 0
    -- A bucket's period is as many of its windows as it takes to fill. It serves as its calendar
    -- window, and as the time after which a late cost no longer matters.
    params.period = min(params.window * max(math.ceil(params.burst / max(params.count, 1)), 1), ERA)
    params.expiry = now - (params.age or 0) + params.period
  end

  -- Reads what follows the header. Returns false if it is damaged.
  local function read_tail(counter, stored, position)
    if position > #stored then return true end
    local rate, after_rate = read_number(stored, position)
    if not rate then return false end
    counter.rate = rate
    if after_rate > #stored then return true end

    local held_until = read_time(stored, after_rate)
    local held, after_held = read_number(stored, after_rate + 6)
    if not held_until or after_held ~= #stored + 1 or held > counter.used then return false end
    if held_until > now then
      counter.held = held
      counter.held_until = held_until
    else
      counter.used = counter.used - held
    end
    return true
  end

  -- Returns the bucket as it is now, or nil if the stored value is damaged.
  function bucket.open(stored, params)
    local counter = {used = 0, progress = 0, rate = params.count, held = 0, held_until = 0, changed_by = false}
    if not stored then return counter end
    local updated_at, used, progress, position = read_header(stored)
    if not updated_at or progress >= params.window then return nil end
    counter.used = used
    counter.progress = progress
    if not read_tail(counter, stored, position) then return nil end

    if updated_at <= now then
      refill(counter, params, (now - updated_at) * refill_rate(counter, params))
    else
      -- The clock has stepped back. Refilling goes on from now, and held tokens keep their wait.
      counter.held_until = counter.held_until - (updated_at - now)
      counter.changed_by = params
    end
    return counter
  end

  local function add_denied_cost(counter, params, hits)
    if counter.held == 0 then counter.held_until = calendar_end(now, {window = params.period}) end
    counter.held = counter.held + hits
    counter.used = counter.used + hits
    -- An overdrawn bucket stays closed, and for no less time than its missing tokens would have taken.
    if counter.used > params.burst then
      hold_all(counter, max(counter.held_until, now + refill_time(counter, params, missing(counter))))
    end
  end

  function bucket.add(counter, params, hits)
    hits = min(hits, MAX_HITS - counter.used)
    if params.denied then return add_denied_cost(counter, params, hits) end
    if refill_rate(counter, params) < params.count and missing(counter) > 0 then
      hold_all(counter, max(counter.held_until, now) + refill_time(counter, params, missing(counter)))
    end
    counter.rate = params.count
    counter.used = counter.used + hits
  end

  -- Returns when the tokens that are missing now will all be back.
  function bucket.expiry(counter, params)
    return now + refill_time(counter, params, missing(counter))
  end

  -- Returns the milliseconds until counter.used has fallen by that many hits.
  function bucket.wait(counter, params, hits)
    local by_refill = refill_time(counter, params, hits)
    if counter.held == 0 then return by_refill end
    local with_held = max(counter.held_until - now, refill_time(counter, params, hits - counter.held))
    if hits > missing(counter) then return with_held end
    return min(by_refill, with_held)
  end

  -- A refund gives back the held tokens first. A release gives back the part of its charge that time
  -- has not yet refilled.
  function bucket.give_back(counter, params)
    if params.action == 'release' then
      return refill(counter, params, min(params.cost * params.window, (params.charged_expiry - now) * params.count))
    end
    counter.held = max(counter.held - params.cost, 0)
    counter.used = max(counter.used - params.cost, 0)
    if counter.held == 0 then counter.held_until = 0 end
    if missing(counter) == 0 then counter.progress = 0 end
  end

  -- Returns the value to store, and its TTL.
  function bucket.encode(counter, params)
    local tail = number_bytes(counter.rate)
    if counter.held > 0 then tail = tail .. time_bytes(counter.held_until) .. number_bytes(counter.held) end
    return counter_bytes(now, counter.used, counter.progress, tail), bucket.wait(counter, params, counter.used)
  end

  return bucket
end)
