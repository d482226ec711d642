-- Reads and writes the records of clients. README.md describes the arguments, the replies and the stored form.
-- It also runs on miniredis, so it assigns one variable per statement.

local parts, log = KEYS[1], KEYS[2]
local call, action = redis.call, ARGV[1]

local LOG_LENGTH = 2000
local REVISION_LENGTH = 16

-- A script that lacks one right would fail between its writes, so all are checked first.
if redis.acl_check_cmd then
  local missing = {}
  for _, command in ipairs({
    {'hget', parts, 'f'}, {'hset', parts, 'f', 'v'}, {'hdel', parts, 'f'}, {'hlen', parts}, {'hscan', parts, '0'},
    {'xadd', log, '*', 'f', 'v'}, {'xlen', log}, {'xrange', log, '-', '+'}, {'xrevrange', log, '+', '-'},
  }) do
    if not redis.acl_check_cmd(unpack(command)) then missing[#missing + 1] = '+' .. command[1] end
  end
  if #missing > 0 then return redis.error_reply('NOPERM the ACL of the Redis user lacks ' .. table.concat(missing, ' ')) end
end

local function revision_of(value)
  return value and tonumber(string.sub(value, 1, REVISION_LENGTH)) or 0
end

local time = call('TIME')
local now = tonumber(time[1]) * 1000000 + tonumber(time[2])

-- changes is a list of fields and values. Each entry starts with its time in microseconds.
local function append_to_log(changes)
  call('XADD', log, 'MAXLEN', LOG_LENGTH, '*', 'at', string.format('%d', now), unpack(changes))
end

-- An entry's id alone is not enough. After a failover, another entry can get the id of one that was lost.
local function position_of(entry)
  return entry and entry[1] .. '/' .. entry[2][2] or ''
end

local function store(changes)
  if #changes == 0 then return {} end
  call('HSET', parts, unpack(changes))
  append_to_log(changes)
  return {}
end

-- Returns the entries after a position, or nil if the log no longer has that position. The empty position is that
-- of a Redis with no records at all.
local function entries_from(position, count)
  if position == '' then return call('HLEN', parts) + call('XLEN', log) == 0 and {} or nil end
  local id = string.match(position, '^[^/]*')
  local entries = call('XRANGE', log, id, '+', 'COUNT', count + 1)
  if position_of(entries[1]) ~= position then return nil end
  table.remove(entries, 1)
  return entries
end

local function append_all(reply, list, first)
  for i = first or 1, #list do reply[#reply + 1] = list[i] end
  return reply
end

if action == 'follow' then
  local ENTRIES = 8
  local position = ARGV[2]
  local entries = entries_from(position, ENTRIES)
  if not entries then return {'lost'} end
  local reply = {#entries < ENTRIES and 'end' or 'more', position, string.format('%d', call('HLEN', parts))}
  for _, entry in ipairs(entries) do
    reply[2] = position_of(entry)
    append_all(reply, entry[2], 3)
  end
  return reply
end

if action == 'scan' then
  if ARGV[2] ~= '' and not entries_from(ARGV[2], 0) then return {'lost'} end
  -- A reader needs a position in the log as soon as there are records, here or in its own copy.
  if call('XLEN', log) == 0 and (ARGV[4] ~= '0' or call('HLEN', parts) > 0) then append_to_log({}) end
  local newest = call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
  local page = call('HSCAN', parts, ARGV[3], 'COUNT', 1000)
  return append_all({page[1] == '0' and 'end' or 'more', position_of(newest), page[1]}, page[2])
end

local changes = {}

if action == 'write' then
  -- The clock makes a revision higher than those which Redis has lost. The other two keep it rising if the clock steps back.
  local revision = math.max(now, revision_of(ARGV[2]) + 1)
  for i = 3, #ARGV, 2 do
    revision = math.max(revision, revision_of(call('HGET', parts, ARGV[i])) + 1)
  end
  local digits = string.format('%016d', revision)
  for i = 3, #ARGV, 2 do append_all(changes, {ARGV[i], digits .. ARGV[i + 1]}) end
  return store(changes)
end

if action == 'restore' then
  for i = 3, #ARGV, 2 do
    if revision_of(ARGV[i + 1]) > revision_of(call('HGET', parts, ARGV[i])) then append_all(changes, {ARGV[i], ARGV[i + 1]}) end
  end
  return store(changes)
end

-- The action is purge.
for i = 3, #ARGV, 2 do
  if call('HGET', parts, ARGV[i]) == ARGV[i + 1] then
    call('HDEL', parts, ARGV[i])
    append_all(changes, {ARGV[i], '-' .. string.sub(ARGV[i + 1], 1, REVISION_LENGTH)})
  end
end
if #changes > 0 then append_to_log(changes) end
return {}
