-- Calendar windows. They are in UTC, unless the caller brings the boundaries of a time zone.

-- Returns the end of the calendar window that holds a time. The window is that many months long,
-- or if months is nil that many milliseconds. Windows count from 1970, and weeks start on Monday.
-- boundaries may list the starts of the windows around the caller's own clock, which then decide.
local function calendar_end(time, window, months, boundaries)
  for i = 2, boundaries and #boundaries or 0 do
    if boundaries[i - 1] <= time and time < boundaries[i] then return boundaries[i] end
  end
  if not months then
    local origin = 0
    if window % (7 * DAY) == 0 then origin = 4 * DAY end -- 5 January 1970 was a Monday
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
