# kubectl patch configmap argocd-cm --namespace argocd --patch-file health-checks.yaml
data:
  resource.customizations.health.witnessbox.dev_WitnessRun: &check |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local ready = conditions.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator."}
    end

    local message = ready.reason .. ": " .. ready.message
    if ready.status ~= "True" then
      local stalled = conditions.Stalled ~= nil and conditions.Stalled.status == "True"
      return {status = stalled and "Degraded" or "Progressing", message = message}
    end
    if conditions.Suspended ~= nil and conditions.Suspended.status == "True" then
      return {status = "Suspended", message = message}
    end
    -- The sandbox runs, although its spec asks for a suspension.
    if obj.spec ~= nil and obj.spec.suspended and status.phase == "Running" then
      return {status = "Degraded", message = message}
    end
    -- A dry run and a SKIP are Ready too, but have shown nothing.
    if obj.kind == "WitnessRun" and status.verdict ~= "PASS" then
      return {status = "Degraded", message = message .. " Only a PASS is healthy."}
    end
    if status.check ~= nil and status.check.result ~= "PASS" then
      return {status = "Degraded", message = message .. " A check with a deferred witness has not passed."}
    end
    return {status = "Healthy", message = message}
  resource.customizations.health.witnessbox.dev_WitnessCheck: *check
  resource.customizations.health.witnessbox.dev_Sandbox: *check
  resource.customizations.health.witnessbox.dev_SandboxSnapshot: *check
  resource.customizations.health.witnessbox.dev_ChangeApproval: *check
