{{/* As JSON, the Secrets whose values the gateways may put into requests. */}}
{{- define "witnessbox.credentialSecrets" -}}
{{- $listed := (.Values.credentials).secretNames | default list -}}
{{- $own := list "witnessbox-key" "witnessbox-signing-key" "witnessbox-proxy-ca" (.Values.signing).existingSecret (.Values.credentials).caSecret -}}
{{- range $listed -}}
{{- if has . $own -}}
{{- fail (printf "credentials.secretNames: %s holds one of the installation's own keys. Remove it from the list." .) -}}
{{- end -}}
{{- end -}}
{{ append $listed "witnessbox-conformance" | uniq | toJson }}
{{- end }}
