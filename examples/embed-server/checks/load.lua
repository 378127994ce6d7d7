-- For wrk: posts each line of the file that is named after `--` in turn, and reports as JSON.
local requests, turn, threads = {}, 0, {}
statuses = {}

function setup(thread)
  threads[#threads + 1] = thread
end

function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function response(status)
  statuses[status] = (statuses[status] or 0) + 1
end

function done(summary, latency)
  local counts, errors = {}, summary.errors
  for status, count in pairs(threads[1]:get("statuses")) do
    counts[#counts + 1] = string.format("[%d, %d]", status, count)
  end
  print(string.format('{"seconds": %f, "p99_ms": %f, "broken": %d, "statuses": [%s]}',
    summary.duration / 1e6, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.timeout, table.concat(counts, ", ")))
end
