-- Calendar windows. They are in UTC, unless the caller brings an origin or boundaries of its own.

-- Returns the end of the calendar window that holds a time. The window is params.months long, or
-- without months params.window milliseconds. Windows count from params.origin, or else from 1970
-- with weeks starting on Monday. params.boundaries may list the starts of the windows around the
-- caller's own clock, which then decide.
local function calendar_end(time, params)
  local window, months, boundaries = params.window, params.months, params.boundaries
  for i = 2, boundaries and #boundaries or 0 do
    if boundaries[i - 1] <= time and time < boundaries[i] then return boundaries[i] end
  end
  if not months then
    local origin = 0
    if window % (7 * DAY) == 0 then origin = 4 * DAY end -- 5 January 1970 was a Monday
    origin = params.origin or origin
    return time - (time - origin) % window + window
  end

  -- Month 0 is January 1970. Years start in March here, which puts the leap day last.
  local function start_of(month)
    local year = 1970 + floor((month - 2) / 12)
    local months_since_march = (month - 2) % 12
    local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
    local days_since_march = floor((153 * months_since_march + 2) / 5)
    local days_before_1970 = 719468
    return (year * 365 + leap_days + days_since_march - days_before_1970) * DAY
  end

  -- An estimate from the mean month is off by a few days, so start after it and step back.
  local month = floor(time / (30.436875 * DAY)) + 1
  while start_of(month) > time do month = month - 1 end
  return start_of(month - month % months + months)
end
