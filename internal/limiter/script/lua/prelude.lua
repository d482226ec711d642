-- Constants and the clock. script.go joins the files of this folder into one script, and each file
-- can use the locals of those before it. README.md describes the arguments, the reply and the
-- stored forms.
--
-- The script also runs on miniredis, whose Lua has three traps. It has no struct or bit library. It
-- miscompiles `a, b = x, y` unless a and b are new locals, so assign one variable per statement.
-- And it allocates a whole array for a large positive table key, so the caches use negative ones.

local byte, char, sub, call = string.byte, string.char, string.sub, redis.call
local floor, min, max = math.floor, math.min, math.max

local HOUR = 3600000
local DAY = 24 * HOUR
local MAX_HITS = 2 ^ 53 -- a Lua number is exact up to here
local ERA = 2 ^ 39      -- milliseconds, or 17 years: longer than any window
local MAX_TIME = 2 ^ 43 -- the year 2248; a stored time beyond it is damage

-- The clock is read once, so that all results of a run agree.
local now = tonumber(ARGV[1])
-- A virtual clock may stand still while Redis's own runs on, so its keys get a longer TTL.
local extra_ttl = DAY
if not now then
  local time = call('TIME')
  now = tonumber(time[1]) * 1000 + floor(tonumber(time[2]) / 1000)
  extra_ttl = 0
end

-- Redis creates a script's functions again on each run, and for a small batch that is much of the
-- cost. So the parts that few runs need are wrapped in this, and made at their first use.
local function lazily(make)
  local made = nil
  return function()
    made = made or make()
    return made
  end
end
