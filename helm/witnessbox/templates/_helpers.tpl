{{/* Names are fixed, not derived from the release: the operator and the tenants' NetworkPolicies rely on them. */}}

{{- define "witnessbox.selector" -}}
app.kubernetes.io/name: witnessbox
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "witnessbox.labels" -}}
app.kubernetes.io/part-of: witnessbox
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes a list of the root context and an image's values. */}}
{{- define "witnessbox.image" -}}
{{- $image := index . 1 -}}
{{ $image.repository }}:{{ $image.tag | default (index . 0).Chart.AppVersion }}
{{- end }}

{{- define "witnessbox.podSecurity" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What both servers' containers share. It ends inside `env`, for the caller to add to. */}}
{{- define "witnessbox.server" -}}
image: {{ include "witnessbox.image" (list . .Values.image) | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
startupProbe:
  httpGet: {path: /healthz, port: monitoring}
  periodSeconds: 1
  failureThreshold: 120
readinessProbe:
  httpGet: {path: /readyz, port: monitoring}
  periodSeconds: 2
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: monitoring}
  timeoutSeconds: 10
env:
  - {name: WITNESSBOX_NAMESPACE, value: {{ .Release.Namespace | quote }}}
  - {name: WITNESSBOX_LOG_LEVEL, value: {{ .Values.logLevel | quote }}}
{{- end }}
