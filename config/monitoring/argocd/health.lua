-- Argo CD's health check for ServiceBroker, ServiceInstance and ServiceBinding. It needs no open libraries.
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for Chandler to see this generation" }
end

local held = {}
for _, condition in ipairs(status.conditions or {}) do
  if condition.status == "True" then
    held[condition.type] = condition
  end
end

local function because(health, condition)
  return { status = health, message = condition.reason .. ": " .. (condition.message or "") }
end

-- An object stays Ready while an update runs or is refused, so Ready counts last.
local first = held.Stalled or held.Reconciling or held.Ready
if first == nil then
  return { status = "Progressing", message = "Not ready yet" }
elseif first.reason == "Suspended" then
  return because("Suspended", first)
elseif held.Stalled then
  return because("Degraded", first)
elseif held.Reconciling then
  return because("Progressing", first)
end
return because("Healthy", first)
