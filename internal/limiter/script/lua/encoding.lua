-- Numbers and times as bytes. A stored value may be damaged, so the readers return nil for bytes
-- that make no sense, and never raise an error.

-- Reads a base-128 varint. Returns it and the position after it.
local function read_number(bytes, position)
  local number = 0
  local scale = 1
  for i = position, position + 7 do
    local digit = byte(bytes, i)
    if not digit then return nil end
    if digit < 128 then return number + digit * scale, i + 1 end
    number = number + (digit - 128) * scale
    scale = scale * 128
  end
  return nil
end

local function number_bytes(number)
  if number < 128 then return char(number) end
  local digit = number % 128
  return char(digit + 128) .. number_bytes((number - digit) / 128)
end

-- Returns the low 40 bits of a number, big-endian.
local function five_bytes(number)
  local low8 = number % 2 ^ 8
  local low16 = number % 2 ^ 16
  local low24 = number % 2 ^ 24
  local low32 = number % 2 ^ 32
  return char((number - low32) / 2 ^ 32 % 256, (low32 - low24) / 2 ^ 24, (low24 - low16) / 2 ^ 16, (low16 - low8) / 2 ^ 8, low8)
end

-- A time is six bytes of Unix milliseconds, big-endian.
local function time_bytes(time)
  return char(floor(time / 2 ^ 40)) .. five_bytes(time)
end

local function read_time(bytes, position)
  local a, b, c, d, e, f = byte(bytes, position, position + 5)
  if not f then return nil end
  local time = ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
  if time > MAX_TIME then return nil end
  return time
end

-- Every counter starts with a time and two numbers. Returns those and the position after them.
local function read_header(stored)
  local a, b, c, d, e, f, first, second = byte(stored, 1, 8)
  if not second then return nil end
  local time = ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
  if time > MAX_TIME then return nil end
  -- Most counts are below 128, and so have one byte.
  if first < 128 and second < 128 then return time, first, second, 9 end

  local long_first, after_first = read_number(stored, 7)
  if not long_first or long_first > MAX_HITS then return nil end
  local long_second, after_second = read_number(stored, after_first)
  if not long_second then return nil end
  return time, long_first, long_second, after_second
end

-- Many counters that one run writes have the same time, so its bytes are kept.
local cached_times = {}

-- Returns a stored counter: its header, and then the rest.
local function counter_bytes(time, first, second, rest)
  local time_text = cached_times[-time]
  if not time_text then
    time_text = time_bytes(time)
    cached_times[-time] = time_text
  end
  if first < 128 and second < 128 then return time_text .. char(first, second) .. rest end
  return time_text .. number_bytes(first) .. number_bytes(second) .. rest
end
