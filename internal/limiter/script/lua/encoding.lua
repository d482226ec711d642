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
  local time = read_time(stored, 1)
  local first, after_first = read_number(stored, 7)
  if not time or not first or first > MAX_HITS then return nil end
  local second, after_second = read_number(stored, after_first)
  if not second then return nil end
  return time, first, second, after_second
end

-- Most counters that one run writes have the same time, so its bytes are kept.
local cached_time = nil
local cached_time_bytes = nil

local function header_bytes(time, first, second)
  if time ~= cached_time then
    cached_time = time
    cached_time_bytes = time_bytes(time)
  end
  return cached_time_bytes .. number_bytes(first) .. number_bytes(second)
end
