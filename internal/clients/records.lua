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

-- changes is a list of fields and values.
local function append_to_log(changes)
  call('XADD', log, 'MAXLEN', LOG_LENGTH, '*', unpack(changes))
end

local function store(changes)
  if #changes == 0 then return {} end
  call('HSET', parts, unpack(changes))
  append_to_log(changes)
  return {}
end

-- Returns the entries from a position on, or nil if the log no longer has that position. A reader that has no
-- position yet needs the log from its very first entry.
local function entries_from(position, count)
  if position == '' then
    if call('XLEN', log) >= LOG_LENGTH then return nil end
    return call('XRANGE', log, '-', '+', 'COUNT', count)
  end
  local entries = call('XRANGE', log, position, '+', 'COUNT', count + 1)
  if #entries == 0 or entries[1][1] ~= position then return nil end
  table.remove(entries, 1)
  return entries
end

local function append_all(reply, list)
  for i = 1, #list do reply[#reply + 1] = list[i] end
  return reply
end

if action == 'follow' then
  local ENTRIES = 8
  local position = ARGV[2]
  local entries = entries_from(position, ENTRIES)
  if not entries then return {'lost'} end
  local reply = {#entries < ENTRIES and 'end' or 'more', position, string.format('%d', call('HLEN', parts))}
  for _, entry in ipairs(entries) do
    reply[2] = entry[1]
    append_all(reply, entry[2])
  end
  return reply
end

if action == 'scan' then
  if ARGV[2] ~= '' and not entries_from(ARGV[2], 0) then return {'lost'} end
  local newest = call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
  local page = call('HSCAN', parts, ARGV[3], 'COUNT', 1000)
  return append_all({page[1] == '0' and 'end' or 'more', newest and newest[1] or '', page[1]}, page[2])
end

local changes = {}

if action == 'write' then
  -- The clock makes a revision higher than those which Redis has lost. The other two keep it rising if the clock steps back.
  local time = call('TIME')
  local revision = math.max(tonumber(time[1]) * 1000000 + tonumber(time[2]), revision_of(ARGV[2]) + 1)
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
