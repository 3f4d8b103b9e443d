-- The write operations of the Storage interface, which base.py documents. ARGV[1] names the operation.
-- Parameters, attributes and evaluations stay JSON text here, because cjson keeps only 14 digits of a number.
-- Use only the commands in READ_COMMANDS and WRITE_COMMANDS of redis.py.
--
-- All keys share the prefix and the hash tag of KEYS[1]. Their names and fields are part of the storage format.
--   state                hash    the experiment record, its version, the clocks, counters and the incumbent
--   held                 hash    running trials: by worker, or by 'WORKER TOKEN' without finish_previous
--   tokens               hash    by worker, the set of tokens in those 'WORKER TOKEN' fields, as JSON
--   queue                list    queued trials
--   trials               hash    by number, the saved records of finished trials
--   log_indexes          hash    by number, the log index of the trial's last evaluation
--   intermediate_values  hash    by number, the batch count; by 'NUMBER:INDEX', one batch
--   log                  list    evaluations
--   incumbents           list    log indexes
--   ranking:RUNG         zset    log indexes, scored by loss
--   stages, microseconds hash    by stage, the count and the total duration of evaluations
--   seen                 set     hashes of parameters, and 'NUMBER@STAGE' of enqueued trials
--   alive                zset    workers, scored by the deadline of their leases
--   workers              hash    by worker, its report
--   tasks                hash    by lock, its holder and crash count
--   blob:NAME            hash    numbered chunks, and their count
--   keys                 set     the names of the ranking: and blob: keys
local state_key = KEYS[1]
local prefix = string.sub(state_key, 1, -#'state' - 1)
local held_key, queue_key, alive_key = prefix .. 'held', prefix .. 'queue', prefix .. 'alive'
local call = redis.call
local operation = ARGV[1]

-- Returns the wall time, the lease clock and the search time.
local function read_clocks()
  local time = call('TIME')
  local now = time[1] + time[2] / 1e6
  local saved = call('HMGET', state_key, 'ticked', 'reach', 'clock', 'seconds', 'searching')
  local elapsed = math.max(0, math.min(now, tonumber(saved[2] or 0)) - (saved[1] or now))
  local search_seconds = tonumber(saved[4] or 0)
  if saved[5] == '1' then search_seconds = search_seconds + elapsed end
  return now, (saved[3] or 0) + elapsed, search_seconds
end

-- Returns the trial and its field in `held`, or nil if the lease is not held.
local function find_leased_trial(worker, token)
  local fields = { worker, worker .. ' ' .. token }
  for index, text in ipairs(call('HMGET', held_key, fields[1], fields[2])) do
    -- Searching the text first saves decoding the previous trial at each claim.
    local trial = text and string.find(text, token, 1, true) and cjson.decode(text)
    if trial and trial.token == token then return trial, fields[index] end
  end
end

if operation == 'append_evaluation' then
  local worker, token, number, state, stage, rung_key, loss, fidelity_index, duration, body = unpack(ARGV, 2)
  local trial, field = find_leased_trial(worker, token)
  if not trial then return false end
  if trial.standing and trial.standing.stage == tonumber(stage) then return cjson.encode(trial.standing) end
  local saved = call('HMGET', state_key, 'searching', 'best_tier', 'best_loss')
  if saved[1] ~= '1' then return false end

  local _, _, seconds = read_clocks()
  local entry = string.format('{"at":%.4f,', seconds) .. string.sub(body, 2)
  local index = call('RPUSH', prefix .. 'log', entry) - 1
  call('HSET', prefix .. 'log_indexes', number, index)
  -- Equal losses sort by member, so zero padding orders them by arrival.
  local key, member = prefix .. 'ranking:' .. rung_key, string.format('%010d', index)
  call('ZADD', key, loss, member)
  local rung_size = call('ZCARD', key)
  if rung_size == 1 then call('SADD', prefix .. 'keys', key) end
  call('HINCRBY', prefix .. 'stages', stage, 1)
  call('HINCRBY', prefix .. 'microseconds', stage, duration)
  if state == 'failed' then call('HINCRBY', state_key, 'failures', 1) end

  -- The same order as SortKey in records.py.
  local has_score, fidelity_gain = loss ~= 'inf', tonumber(fidelity_index) - tonumber(saved[2] or -1)
  local is_incumbent = has_score
    and (fidelity_gain > 0 or (fidelity_gain == 0 and tonumber(loss) < tonumber(saved[3])))
  if is_incumbent then
    call('HSET', state_key, 'best_tier', fidelity_index, 'best_loss', loss, 'best', entry)
    call('RPUSH', prefix .. 'incumbents', index)
  end
  trial.standing = {
    stage = tonumber(stage),
    rank = call('ZRANK', key, member),
    size = rung_size,
    failed = not has_score,
    incumbent = is_incumbent,
  }
  call('HSET', held_key, field, cjson.encode(trial))
  return cjson.encode(trial.standing)
end

local function read_json_field(key, field)
  local text = call('HGET', key, field)
  return text and cjson.decode(text)
end

-- Copies what describes the configuration from the trial's saved record, if there is one.
local function inherit_saved_fields(trial)
  local saved = read_json_field(prefix .. 'trials', trial.trial) or {}
  for _, name in ipairs({ 'distributions', 'family', 'attributes' }) do
    trial[name] = trial[name] or saved[name]
  end
end

-- Saves the record of a finished trial, unless its last evaluation fully describes it.
local function save_finished_trial(trial)
  local has_details = trial.state or trial.stage or trial.attempt
    or trial.distributions or trial.family or trial.attributes
  if trial.standing and not has_details then return end
  if trial.stage then inherit_saved_fields(trial) end
  if trial.standing then trial.params = nil end
  trial.token, trial.stage, trial.standing = nil, nil, nil
  call('HSET', prefix .. 'trials', trial.trial, cjson.encode(trial))
end

-- Releases all of a worker's leases, and returns their trials in order of their numbers.
local function release_leases(worker)
  local fields = { worker }
  local tokens = read_json_field(prefix .. 'tokens', worker)
  if tokens then
    for token in pairs(tokens) do table.insert(fields, worker .. ' ' .. token) end
    call('HDEL', prefix .. 'tokens', worker)
  end
  local trials = {}
  for _, field in ipairs(fields) do
    local trial = read_json_field(held_key, field)
    if trial then
      table.insert(trials, trial)
      call('HDEL', held_key, field)
    end
  end
  if #trials > 1 then table.sort(trials, function(first, second) return first.trial < second.trial end) end
  return trials
end

if operation == 'claim_trial' then
  local worker, token, version, trial_limit, finish_previous = unpack(ARGV, 2)
  local trial = find_leased_trial(worker, token)
  if trial then return cjson.encode(trial) end
  if finish_previous == '1' then
    for _, previous in ipairs(release_leases(worker)) do save_finished_trial(previous) end
  end
  local saved = call('HMGET', state_key, 'version', 'searching', 'trials')
  if saved[1] ~= version or saved[2] ~= '1' or not call('ZSCORE', alive_key, worker) then return 'stale' end
  local queued = call('LPOP', queue_key)
  if queued then
    trial = cjson.decode(queued)
  elseif tonumber(saved[3] or 0) < tonumber(trial_limit) then
    trial = { trial = call('HINCRBY', state_key, 'trials', 1) - 1, lostAttempts = 0 }
  elseif call('HLEN', held_key) > 0 then
    return 'busy'
  else
    return 'done'
  end
  trial.token = token
  local field, text = worker, cjson.encode(trial)
  if finish_previous ~= '1' then
    field = worker .. ' ' .. token
    local tokens = read_json_field(prefix .. 'tokens', worker) or {}
    tokens[token] = true
    call('HSET', prefix .. 'tokens', worker, cjson.encode(tokens))
  end
  call('HSET', held_key, field, text)
  return text
end

if operation == 'set_trial_params' then
  local worker, token, params_hash, params, distributions, family = unpack(ARGV, 2)
  local trial, field = find_leased_trial(worker, token)
  if not trial then return false end
  if trial.params ~= params and call('SADD', prefix .. 'seen', params_hash) == 0 then return 0 end
  trial.params = params
  if distributions ~= '' then trial.distributions = distributions end
  if family ~= '' then trial.family = family end
  call('HSET', held_key, field, cjson.encode(trial))
  return 1
end

local function advance_clocks()
  local now, clock, seconds = read_clocks()
  call('HSET', state_key, 'ticked', now, 'clock', clock, 'seconds', seconds)
  return now, clock, seconds
end

if operation == 'compare_and_swap_experiment' then
  local version, is_searching, experiment = unpack(ARGV, 2)
  if (call('HGET', state_key, 'version') or '0') ~= version then return 0 end
  advance_clocks()
  call('HSET', state_key, 'version', version + 1, 'searching', is_searching, 'control', experiment)
  return 1
end

-- A worker that outlives its experiment must not recreate any key.
if call('EXISTS', state_key) == 0 then return false end

local function requeue_trials(worker, lost_count)
  for _, trial in ipairs(release_leases(worker)) do
    trial.attempt = (trial.attempt or 0) + 1
    trial.lostAttempts = trial.lostAttempts + lost_count
    call('RPUSH', queue_key, cjson.encode(trial))
  end
end

if operation == 'record_heartbeat' then
  local worker, report, lease_seconds, clock_timeout = unpack(ARGV, 2)
  local now, clock, seconds = advance_clocks()
  call('HSET', state_key, 'reach', now + clock_timeout)
  call('HSET', prefix .. 'workers', worker, report)
  call('ZADD', alive_key, clock + lease_seconds, worker)
  for _, expired_worker in ipairs(call('ZRANGEBYSCORE', alive_key, '-inf', clock)) do
    requeue_trials(expired_worker, 1)
    call('ZREM', alive_key, expired_worker)
  end
  return { call('HGET', state_key, 'version'), tostring(seconds) }
end

if operation == 'deregister_worker' then
  local worker, lost_count = unpack(ARGV, 2)
  requeue_trials(worker, tonumber(lost_count))
  call('ZREM', alive_key, worker)
  if call('ZCARD', alive_key) == 0 then
    local now = advance_clocks()
    call('HSET', state_key, 'reach', now)
  end
  return 1
end

if operation == 'holds_lease' then
  return find_leased_trial(ARGV[2], ARGV[3]) ~= nil
end

if operation == 'set_trial_attributes' then
  local worker, token, attributes = unpack(ARGV, 2)
  local trial, field = find_leased_trial(worker, token)
  if not trial then return false end
  for name, text in pairs(cjson.decode(attributes)) do
    trial.attributes = trial.attributes or {}
    trial.attributes[name] = text
  end
  call('HSET', held_key, field, cjson.encode(trial))
  return 1
end

if operation == 'append_intermediate_values' then
  local worker, token, batch = unpack(ARGV, 2)
  local trial = find_leased_trial(worker, token)
  if not trial then return false end
  local key = prefix .. 'intermediate_values'
  local index = call('HINCRBY', key, trial.trial, 1) - 1
  call('HSET', key, trial.trial .. ':' .. index, batch)
  return 1
end

if operation == 'finish_trial' then
  local worker, token, state = unpack(ARGV, 2)
  local trial, field = find_leased_trial(worker, token)
  if not trial then return 0 end
  call('HDEL', held_key, field)
  if field ~= worker then
    local tokens = read_json_field(prefix .. 'tokens', worker)
    tokens[token] = nil
    call('HSET', prefix .. 'tokens', worker, cjson.encode(tokens))
  end
  if state ~= '' then trial.state = state end
  save_finished_trial(trial)
  return 1
end

if operation == 'enqueue_trial' then
  local number, stage, params = unpack(ARGV, 2)
  if call('SADD', prefix .. 'seen', number .. '@' .. stage) == 1 then
    local trial = { trial = tonumber(number), stage = tonumber(stage), params = params, lostAttempts = 0 }
    inherit_saved_fields(trial)
    call('RPUSH', queue_key, cjson.encode(trial))
  end
  return 1
end

if operation == 'acquire_lock' then
  local worker, name = unpack(ARGV, 2)
  local locks_key = prefix .. 'tasks'
  local holder, new_crash_count = call('HGET', locks_key, 'holder:' .. name), 0
  if holder and holder ~= worker then
    if call('ZSCORE', alive_key, holder) then return false end
    new_crash_count = 1
  end
  call('HSET', locks_key, 'holder:' .. name, worker)
  return call('HINCRBY', locks_key, 'deaths:' .. name, new_crash_count)
end

if operation == 'release_lock' then
  local worker, name = unpack(ARGV, 2)
  if call('HGET', prefix .. 'tasks', 'holder:' .. name) == worker then
    call('HDEL', prefix .. 'tasks', 'holder:' .. name, 'deaths:' .. name)
  end
  return 1
end

if operation == 'write_blob_field' then
  local name, field, value = unpack(ARGV, 2)
  local key = prefix .. 'blob:' .. name
  call('SADD', prefix .. 'keys', key)
  return call('HSET', key, field, value)
end

-- Returns false if the lease is lost, and 0 if the blob is complete or another content is being written to it.
if operation == 'create_blob_field' then
  local name, content_hash, field, value, worker, token = unpack(ARGV, 2)
  local key = prefix .. 'blob:' .. name
  local saved = call('HMGET', key, 'chunks', 'hash')
  if worker and not find_leased_trial(worker, token) then
    -- Frees the chunks that were written before the lease was lost.
    if not saved[1] and saved[2] == content_hash then
      call('UNLINK', key)
      call('SREM', prefix .. 'keys', key)
    end
    return false
  end
  if saved[1] then return 0 end
  if saved[2] ~= content_hash then
    -- Only the first write of an upload may replace the incomplete upload of a writer that has crashed.
    local is_first_write = field == '0' or (field == 'chunks' and value == '0')
    if not is_first_write then return 0 end
    call('UNLINK', key)
    call('HSET', key, 'hash', content_hash)
    call('SADD', prefix .. 'keys', key)
  end
  if field == 'chunks' and call('HLEN', key) ~= tonumber(value) + 1 then return 0 end
  call('HSET', key, field, value)
  return 1
end

-- Indexes one page of the log, so that a long log does not block the server. All callers share the cursor.
if operation == 'run_migration_step' then
  local version, page_size, experiment = unpack(ARGV, 2)
  if call('HGET', state_key, 'version') ~= version then return 0 end
  local start = tonumber(call('HGET', state_key, 'migration_cursor') or 0)
  local page = call('LRANGE', prefix .. 'log', start, start + page_size - 1)
  for offset, entry in ipairs(page) do
    call('HSET', prefix .. 'log_indexes', cjson.decode(entry).trial, start + offset - 1)
  end
  if #page == tonumber(page_size) then
    call('HSET', state_key, 'migration_cursor', start + #page)
    return 0
  end
  for _, worker in ipairs(call('ZRANGE', alive_key, 0, -1)) do requeue_trials(worker, 0) end
  call('HDEL', state_key, 'migration_cursor')
  call('HSET', state_key, 'version', version + 1, 'control', experiment)
  return 1
end

return redis.error_reply('unknown operation ' .. operation)
