# The gateways fill this in. If they made it themselves, they would need the right to create any Secret here.
apiVersion: v1
kind: Secret
metadata:
  name: witnessbox-proxy-ca
  namespace: {{ .Release.Namespace }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
type: Opaque
---
# A value that opens nothing, with which `witnessbox conformance` tries a credential.
apiVersion: v1
kind: Secret
metadata:
  name: witnessbox-conformance
  namespace: {{ .Release.Namespace }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
type: Opaque
data:
  sample: {{ b64enc "a-sample-value-that-opens-nothing" }}
