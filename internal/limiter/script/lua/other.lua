-- The operations that charge nothing. Each returns its value for the reply, or nil if it has none.

local other_actions = lazily(function()
  local actions = {}

  -- A receipt says what a release token gives back. The script adds its expiry, and only Go reads the rest.
  function actions.keep_receipt(k, params)
    local expiry = min(params.charged_expiry, now + HOUR)
    if expiry > now then
      write(k, time_bytes(expiry) .. sub(ARGV[4], params.receipt_from, params.receipt_to), expiry - now)
    end
  end

  -- Deletes the receipt, so that its token works once. Returns '' if there is none.
  function actions.take_receipt(k)
    local value = stored[k]
    if not value then return '' end
    stored[k] = false
    call('DEL', keys[k])
    if (read_time(value, 1) or 0) <= now then return '' end
    return sub(value, 7)
  end

  -- Uses each command that counting needs, so that a full, read-only or restricted server fails.
  function actions.probe(k)
    write(k, '', 1000)
    call('DEL', keys[k])
  end

  return actions
end)
