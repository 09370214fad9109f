-- A script defines its functions anew each time it runs, and most runs need few of
-- them. So the part of a file that follows "on_demand MODULE" is not run until
-- something that it defines is looked for.

local deferred = {}
local DEFER = {__index = function(module, name)
  deferred[setmetatable(module, nil)]()
  return module[name]
end}

local function on_demand(module, define) deferred[setmetatable(module, DEFER)] = define end
