apiVersion: v1
kind: ConfigMap
metadata:
  name: witnessbox-ca
  namespace: {{ .Release.Namespace }}
  labels: {{- include "witnessbox.labels" . | nindent 4 }}
data:
  ca.crt: {{ .Values.egress.caBundle | quote }}
