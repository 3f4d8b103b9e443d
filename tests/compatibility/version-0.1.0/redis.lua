-- The writes of the store contract; contract.py says what each means. ARGV[1] names the operation.
-- Every key shares the hash tag of KEYS[1], so all lie in one slot.
-- Parameters and evaluations stay text here, because cjson keeps only 14 digits of a number.
local state = KEYS[1]
local prefix = string.sub(state, 1, -#'state' - 1)
local held, queue, alive = prefix .. 'held', prefix .. 'queue', prefix .. 'alive'
local call = redis.call

-- Returns the wall time, the lease clock and the search time.
local function clocks()
  local time = call('TIME')
  local now = time[1] + time[2] / 1e6
  local saved = call('HMGET', state, 'ticked', 'reach', 'clock', 'seconds', 'searching')
  local passed = math.max(0, math.min(now, tonumber(saved[2] or 0)) - (saved[1] or now))
  return now, (saved[3] or 0) + passed, (saved[4] or 0) + (saved[5] == '1' and passed or 0)
end

local function tick()
  local now, clock, seconds = clocks()
  call('HSET', state, 'ticked', now, 'clock', clock, 'seconds', seconds)
  return now, clock, seconds
end

local function job_of(worker, token)
  local text = call('HGET', held, worker)
  local job = text and cjson.decode(text)
  return job and (not token or job.token == token) and job
end

local function dismiss(worker, lost)
  local job = job_of(worker)
  if job then
    job.lostAttempts = job.lostAttempts + lost
    call('RPUSH', queue, cjson.encode(job))
    call('HDEL', held, worker)
  end
  call('ZREM', alive, worker)
end

local operation = ARGV[1]

if operation == 'record' then
  local worker, token, outcome, stage, ranking, loss, tier, duration, body = unpack(ARGV, 2)
  local job = job_of(worker, token)
  if not job then return false end
  if job.standing and job.standing.stage == tonumber(stage) then return cjson.encode(job.standing) end
  local saved = call('HMGET', state, 'searching', 'best_tier', 'best_loss')
  if saved[1] ~= '1' then return false end

  local _, _, seconds = clocks()
  local index = call('RPUSH', prefix .. 'log', string.format('{"at":%.4f,', seconds) .. string.sub(body, 2)) - 1
  -- Equal losses sort by member, so padding makes that the order of arrival.
  local key, member = prefix .. 'ranking:' .. ranking, string.format('%010d', index)
  call('ZADD', key, loss, member)
  local size = call('ZCARD', key)
  if size == 1 then call('SADD', prefix .. 'keys', key) end
  call('HINCRBY', prefix .. 'stages', stage, 1)
  call('HINCRBY', prefix .. 'microseconds', stage, duration)

  local failed, best_tier = loss == 'inf', tonumber(saved[2] or -1)
  local incumbent = not failed
    and (tonumber(tier) > best_tier or (tonumber(tier) == best_tier and tonumber(loss) < tonumber(saved[3])))
  if outcome == 'failed' then call('HINCRBY', state, 'failures', 1) end
  if incumbent then
    call('HSET', state, 'best_tier', tier, 'best_loss', loss, 'best', call('LINDEX', prefix .. 'log', -1))
    call('RPUSH', prefix .. 'incumbents', index)
  end
  job.standing = {
    stage = tonumber(stage), rank = call('ZRANK', key, member), size = size, failed = failed, incumbent = incumbent,
  }
  call('HSET', held, worker, cjson.encode(job))
  return cjson.encode(job.standing)
end

if operation == 'claim' then
  local worker, token, version, limit = unpack(ARGV, 2)
  local job = job_of(worker, token)
  if job then return cjson.encode(job) end
  call('HDEL', held, worker)
  local saved = call('HMGET', state, 'version', 'searching', 'trials')
  if saved[1] ~= version or saved[2] ~= '1' or not call('ZSCORE', alive, worker) then return 'stale' end
  local queued = call('LPOP', queue)
  if queued then
    job = cjson.decode(queued)
  elseif tonumber(saved[3] or 0) < tonumber(limit) then
    job = { trial = call('HINCRBY', state, 'trials', 1) - 1, lostAttempts = 0 }
  else
    return call('HLEN', held) > 0 and 'busy' or 'done'
  end
  job.token = token
  local text = cjson.encode(job)
  call('HSET', held, worker, text)
  return text
end

if operation == 'publish' then
  local worker, token, digest, params = unpack(ARGV, 2)
  local job = job_of(worker, token)
  if not job then return false end
  if job.params == params then return 1 end
  if call('SADD', prefix .. 'seen', digest) == 0 then return 0 end
  job.params = params
  call('HSET', held, worker, cjson.encode(job))
  return 1
end

if operation == 'swap_control' then
  local version, searching, control = unpack(ARGV, 2)
  if (call('HGET', state, 'version') or '0') ~= version then return 0 end
  tick()
  call('HSET', state, 'version', version + 1, 'searching', searching, 'control', control)
  return 1
end

-- A worker that outlives its experiment must not bring any key back.
if call('EXISTS', state) == 0 then return false end

if operation == 'beat' then
  local worker, report, lease, reach = unpack(ARGV, 2)
  local now, clock, seconds = tick()
  call('HSET', state, 'reach', now + reach)
  call('HSET', prefix .. 'workers', worker, report)
  call('ZADD', alive, clock + lease, worker)
  for _, silent in ipairs(call('ZRANGEBYSCORE', alive, '-inf', clock)) do dismiss(silent, 1) end
  return { call('HGET', state, 'version'), tostring(seconds) }
end

if operation == 'leave' then
  dismiss(ARGV[2], tonumber(ARGV[3]))
  if call('ZCARD', alive) == 0 then call('HSET', state, 'reach', (tick())) end
  return 1
end

if operation == 'enqueue' then
  if call('SADD', prefix .. 'seen', ARGV[2]) == 1 then call('RPUSH', queue, ARGV[3]) end
  return 1
end

if operation == 'take_task' then
  local worker, task = unpack(ARGV, 2)
  local tasks = prefix .. 'tasks'
  local holder = call('HGET', tasks, 'holder:' .. task)
  local taken_over = holder and holder ~= worker
  if taken_over and call('ZSCORE', alive, holder) then return false end
  call('HSET', tasks, 'holder:' .. task, worker)
  return call('HINCRBY', tasks, 'deaths:' .. task, taken_over and 1 or 0)
end

if operation == 'release_task' then
  local worker, task = unpack(ARGV, 2)
  if call('HGET', prefix .. 'tasks', 'holder:' .. task) == worker then
    call('HDEL', prefix .. 'tasks', 'holder:' .. task, 'deaths:' .. task)
  end
  return 1
end

if operation == 'write_chunk' then
  local key = prefix .. 'blob:' .. ARGV[2]
  call('SADD', prefix .. 'keys', key)
  return call('HSET', key, ARGV[3], ARGV[4])
end

return redis.error_reply('unknown operation ' .. operation)
