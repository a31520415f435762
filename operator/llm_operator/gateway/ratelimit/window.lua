-- One key's usage on all replicas, as `KeyUsage` in window.py keeps it for one.
-- Fields of the hash: r<second> requests, t<second> tokens, h<request> "<reserved tokens> <expiry>".
-- It has no TTL, which would let a full server evict it. It ends when a check removes its last field.
local MINUTE, HOLD_SECONDS = 60, 30
local account, action = KEYS[1], ARGV[1]
local now = tonumber(redis.call('TIME')[1])

local function hold(request, reserve)
  redis.call('HSET', account, 'h' .. request, reserve .. ' ' .. (now + HOLD_SECONDS))
end

local function count(kind, amount)
  redis.call('HINCRBY', account, kind .. now, amount)
end

if action == 'settle' then
  redis.call('HDEL', account, 'h' .. ARGV[2])
  if ARGV[3] ~= '0' then count('t', ARGV[3]) end
  return 1
end

-- The first try may have arrived though its answer did not, so this counts only while the reservation exists.
if action == 'settle again' then
  if redis.call('HDEL', account, 'h' .. ARGV[2]) == 1 and ARGV[3] ~= '0' then count('t', ARGV[3]) end
  return 1
end

-- The reservations of a replica that dies are not renewed, and expire.
if action == 'renew' then
  for i = 2, #ARGV, 2 do
    if redis.call('HEXISTS', account, 'h' .. ARGV[i]) == 1 then hold(ARGV[i], ARGV[i + 1]) end
  end
  return 1
end

-- 'admit', or 'check', which admits nothing.
local request, reserve = ARGV[2], ARGV[3]
local most_requests, most_tokens, most_holds = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local requests, tokens = {total = 0, reset = 0}, {total = 0, reset = 0}
local holds, reserved = 0, 0
local fields = redis.call('HGETALL', account)
for i = 1, #fields, 2 do
  local field, value = fields[i], fields[i + 1]
  local kind, left = field:sub(1, 1), 0
  if kind == 'h' then
    local amount, expiry = value:match('(%d+) (%d+)')
    left = expiry - now
    if left > 0 then holds, reserved = holds + 1, reserved + amount end
  else
    local window = kind == 'r' and requests or tokens
    left = field:sub(2) + MINUTE - now
    if left > 0 then
      window[left], window.total, window.reset = value, window.total + value, math.max(window.reset, left)
    end
  end
  if left <= 0 then redis.call('HDEL', account, field) end
end

local function seconds_until_below(window, limit)
  local left = window.total
  for seconds = 1, MINUTE do
    left = left - (window[seconds] or 0)
    if left < limit then return seconds end
  end
  return MINUTE
end

local function reached(limit, used) return limit > 0 and used >= limit end

local refusal, retry = '', 0
if reached(most_tokens, tokens.total) then
  refusal, retry = 'tokens', seconds_until_below(tokens, most_tokens)
elseif reached(most_requests, requests.total) then
  refusal, retry = 'requests', seconds_until_below(requests, most_requests)
elseif reached(most_holds, holds) then
  refusal, retry = 'concurrent', 1
elseif reached(most_tokens, tokens.total + reserved) then
  refusal, retry = 'reserved', 1
elseif action == 'admit' then
  hold(request, reserve)
  count('r', 1)
  requests.total, requests.reset, reserved = requests.total + 1, MINUTE, reserved + reserve
end
return {refusal, retry, requests.total, tokens.total + reserved, requests.reset, tokens.reset}
