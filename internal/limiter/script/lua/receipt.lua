-- Receipts. A receipt says what a release token gives back. The script adds its expiry, and only Go
-- reads the rest.

local function keep_receipt(k, params)
  local expiry = min(params.charged_expiry, now + HOUR)
  if expiry > now then
    write(k, time_bytes(expiry) .. sub(ARGV[4], params.receipt_from, params.receipt_to), expiry - now)
  end
end

-- Deletes a receipt, so that its token works once. Returns the receipt, or '' if there is none.
local function take_receipt(k)
  local value = stored[k]
  if not value then return '' end
  stored[k] = false
  call('DEL', keys[k])
  if (read_time(value, 1) or 0) <= now then return '' end
  return sub(value, 7)
end
