-- The Redis store's operations. ARGV holds the operation's name, the time, and its arguments.
--
-- neuro_net:record:ADDRESS  a hash
-- neuro_net:log:ADDRESS     a list
-- neuro_net:shelf:DIGEST    a sorted set of positions (stamp, then address), in the order of their text
-- neuro_net:expiry          a sorted set of addresses, by time of expiry

local RECORD, LOG, SHELF, EXPIRY = 'neuro_net:record:', 'neuro_net:log:', 'neuro_net:shelf:', 'neuro_net:expiry'
local now = tonumber(ARGV[2])

local function live_version(address)
  local found = redis.call('HMGET', RECORD .. address, 'version', 'expires_at')
  local expires_at = tonumber(found[2])
  return not (expires_at and expires_at <= now) and found[1]
end

local function read(address)
  if not live_version(address) then return false end
  local record = redis.call('HMGET', RECORD .. address, 'position', 'id', 'value', 'version', 'owner', 'expires_at')
  record[7] = redis.call('LLEN', LOG .. address)
  return record
end

local function unlist(address)
  -- A damaged record must not stop a sweep.
  local old = redis.pcall('HMGET', RECORD .. address, 'position', 'shelf', 'owner_shelf')
  for at = 2, 3 do
    if old[1] and old[at] then redis.call('ZREM', SHELF .. old[at], old[1]) end
  end
  redis.call('ZREM', EXPIRY, address)
end

local function remove(address)
  unlist(address)
  redis.call('UNLINK', RECORD .. address, LOG .. address)
end

local operations = {}

function operations.get()
  return read(ARGV[3])
end

function operations.log()
  return live_version(ARGV[3]) and redis.call('LRANGE', LOG .. ARGV[3], ARGV[4], -1) or {}
end

-- Returns the number of the change in conflict, or 0. Redis has no rollback, so every check comes first.
function operations.write()
  local version, format, changes = ARGV[3], ARGV[4], cjson.decode(ARGV[5])
  local adds = false
  for number, change in ipairs(changes) do
    change.old = live_version(change.address)
    if change.expect and change.expect ~= (change.old or '0') then return number end
    if change.id and change.old then redis.call('LLEN', LOG .. change.address) end
    adds = adds or change.id
  end
  -- At maxmemory, Redis refuses a script only if its first change is one that takes memory.
  if adds then redis.call('SET', 'neuro_net:format', format, 'NX') end
  local at = 6
  for _, change in ipairs(changes) do
    local address = change.address
    if change.id and change.old then unlist(address) else remove(address) end
    if change.id then
      redis.call('HSET', RECORD .. address, 'version', version, 'value', ARGV[at], 'position', change.position,
        'tenant', change.tenant, 'kind', change.kind, 'id', change.id, 'owner', change.owner,
        'shelf', change.shelf, 'owner_shelf', change.owner_shelf, 'expires_at', change.expires_at)
      for entry = 1, change.entries do redis.call('RPUSH', LOG .. address, ARGV[at + entry]) end
      at = at + change.entries + 1
      redis.call('ZADD', SHELF .. change.shelf, 0, change.position)
      redis.call('ZADD', SHELF .. change.owner_shelf, 0, change.position)
      if change.expires_at ~= '' then redis.call('ZADD', EXPIRY, change.expires_at, address) end
    end
  end
  return 0
end

function operations.browse()
  local before, count, found = ARGV[4], tonumber(ARGV[5]), {}
  repeat
    local positions = redis.call('ZREVRANGEBYLEX', SHELF .. ARGV[3], '(' .. before, '-', 'LIMIT', 0, 128)
    for _, position in ipairs(positions) do
      local sound, record = pcall(read, position:sub(17))
      if sound and record and record[1] == position then found[#found + 1] = record end
      if #found == count then return found end
    end
    before = positions[128]
  until not before
  return found
end

function operations.sweep()
  local expired = redis.call('ZRANGEBYSCORE', EXPIRY, '-inf', ARGV[2], 'LIMIT', 0, ARGV[3])
  for _, address in ipairs(expired) do remove(address) end
  return #expired
end

return operations[ARGV[1]]()
