-- Reads and writes the run's keys. All of them are read before the first write, because Redis does
-- not undo the writes of a script that fails.

local FIRST_UNDECLARED_KEY = 5 -- in ARGV

local keys = KEYS
-- The value of each key, or false if it has none.
local stored = {}
-- The keys that this Cluster node cannot serve now, as a set. It is nil if there are none.
local unreachable = nil

if #KEYS == 0 then
  -- On Cluster, keys of different slots cannot be declared together, and need a command each. A key
  -- whose slot is on another node, or is on its way there, gives an error.
  keys = {}
  for i = FIRST_UNDECLARED_KEY, #ARGV do
    local k = #keys + 1
    local result = redis.pcall('MGET', ARGV[i])
    keys[k] = ARGV[i]
    stored[k] = result[1]
    if result.err then
      unreachable = unreachable or {}
      unreachable[k] = true
    end
  end
elseif #keys <= 1000 then
  stored = call('MGET', unpack(keys))
else
  -- unpack fails on a few thousand values.
  for k = 1, #keys do stored[k] = call('MGET', keys[k])[1] end
end

-- Many counters that one run writes have the same TTL, so its text is kept.
local cached_ttls = {}

-- Sets a value and its TTL in one command, so that no key is ever left without a TTL. A value
-- with no time to live deletes the key.
local function write(k, value, ttl)
  if ttl <= 0 then return call('DEL', keys[k]) end
  local ttl_text = cached_ttls[-ttl]
  if not ttl_text then
    ttl_text = string.format('%d', ttl + extra_ttl)
    cached_ttls[-ttl] = ttl_text
  end
  call('PSETEX', keys[k], ttl_text, value)
end
