"""The resources of witnessbox.dev, as pydantic models.

A Sandbox or a WitnessRun owns one pod, a SandboxClass gives them defaults and limits, a ChangeApproval lets one change
out of a Sandbox, a SandboxSnapshot keeps its files, a WitnessCheck defines runs that a gate can trust, and an
AuditRecord keeps what happened. The operator, the gateway and the clients all read resources through these models.
`make generate` derives the CRDs and the reference tables from them, so a field's docstring is what `kubectl explain`
prints, followed by the field's bounds.

Two rules keep readers working. The models parse whatever the CRDs admit, so a check that a CRD cannot express belongs
in `policy.planning`, where it gives a refusal in status. And they read what a later version writes in status and in
records: unknown fields are ignored, and unknown values are kept as text (see `open_values`).
"""
