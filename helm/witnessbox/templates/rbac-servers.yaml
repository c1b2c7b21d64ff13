{{- $served := include "witnessbox.servedNamespaces" . | fromJsonArray }}
{{- /* RoleBindings keep one name, so that Helm refuses a namespace that another installation lists. */}}
{{- $suffix := .Values.secondary | ternary (printf "-%s" .Release.Namespace) "" }}
{{- range $server := list "operator" "gateway" }}
{{- $account := include "witnessbox.serviceAccountName" (list $ $server) }}
{{ include "witnessbox.serviceAccount" (list $ $server) }}
---
{{- range $role := list "ClusterRole" "Role" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
{{- $name := printf "witnessbox-%s%s" $server (eq $role "Role" | ternary "" $suffix) }}
metadata:
  name: {{ $name }}
  {{- if eq $role "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  {{- include "witnessbox.metadata" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ $.Release.Namespace | quote }}}
---
{{- end }}
{{- range $namespace := $served | default (list "") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not $namespace }}Cluster{{ end }}RoleBinding
metadata:
  name: witnessbox-{{ $server }}-tenants
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "witnessbox.metadata" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: witnessbox-{{ $server }}-tenants{{ $suffix }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ $.Release.Namespace | quote }}}
---
{{- end }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: witnessbox-operator{{ $suffix }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [witnessbox.dev], resources: [sandboxclasses], verbs: [get, list, watch]}
  {{- if .Values.secondary }}
  # To see that the first installation does not serve every namespace.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [witnessbox-operator-tenants]
    verbs: [get]
  {{- else if .Values.defaultClass.create }}
  - {apiGroups: [witnessbox.dev], resources: [sandboxclasses], resourceNames: [default], verbs: [create, patch]}
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [witnessbox]
    verbs: [get, list, watch]
  - apiGroups: [witnessbox.dev]
    resources: [clusterstoretokens]
    resourceNames: [{{ quote .Release.Namespace }}]
    verbs: [create, patch, delete]
  # To keep work off nodes that are down, and for the scope of a result.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  # For the scope of a result.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: witnessbox-operator-tenants{{ $suffix }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
rules:
  {{- if .Values.secondary }}
  # The admission policy knows only the first installation's operator by name.
  - {apiGroups: [witnessbox.dev], resources: [sandboxes], verbs: [bypass]}
  {{- end }}
  - {apiGroups: [witnessbox.dev], resources: [sandboxes], verbs: [get, list, watch, patch]}
  - {apiGroups: [witnessbox.dev], resources: [witnessruns], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [witnessbox.dev], resources: [changeapprovals, witnesschecks], verbs: [get, list, watch]}
  - {apiGroups: [witnessbox.dev], resources: [sandboxsnapshots], verbs: [get, list, watch, create, delete]}
  - apiGroups: [witnessbox.dev]
    resources: [sandboxes/status, sandboxsnapshots/status, witnessruns/status, changeapprovals/status, witnesschecks/status]
    verbs: [patch]
  - {apiGroups: [witnessbox.dev], resources: [sandboxes/finalizers, witnessruns/finalizers], verbs: [update]}
  - {apiGroups: [witnessbox.dev], resources: [auditrecords], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [witnessbox.dev], resources: [storetokens], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, delete]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [create, list, watch]}
  - {apiGroups: [""], resources: [resourcequotas], resourceNames: [witnessbox], verbs: [get, update, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, list, watch]}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [witnessbox]
    verbs: [get, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: witnessbox-operator
  namespace: {{ .Release.Namespace }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [witnessbox-key], verbs: [get, list, watch, delete]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ (.Values.signing).existingSecret | default "witnessbox-signing-key" | quote }}]
    verbs: [get, list, watch]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [witnessbox-public-keys], verbs: [create, patch]}
  - {apiGroups: [""], resources: [services], resourceNames: [witnessbox-gateway, witnessbox-store], verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [witnessbox-operator]
    verbs: [get, update, delete]
  # For the dry run that the admission policy must refuse.
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create]}
  # For the uninstall Job.
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [witnessbox-operator], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods], resourceNames: [witnessbox-proof], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: witnessbox-gateway{{ $suffix }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
# To learn the cluster's own addresses, which the proxy refuses.
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  - {apiGroups: [crd.projectcalico.org], resources: [ippools], verbs: [list, watch]}
  - {apiGroups: [cilium.io], resources: [ciliumnodes], verbs: [list, watch]}
  {{- if not .Values.namespaces }}
  # Used only where there is no ServiceCIDR, as before Kubernetes 1.33.
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: witnessbox-gateway-tenants{{ $suffix }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [witnessbox.dev], resources: [sandboxes, witnessruns], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: witnessbox-gateway
  namespace: {{ .Release.Namespace }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [witnessbox-key], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [witnessbox-proxy-ca], verbs: [get, list, watch, update]}
  - apiGroups: [""]
    resources: [secrets]
    {{- $credentials := include "witnessbox.credentialSecrets" . | fromJsonArray }}
    resourceNames: {{ append $credentials (.Values.credentials).caSecret | compact | toJson }}
    verbs: [list, watch]
  - {apiGroups: [""], resources: [services], resourceNames: [witnessbox-gateway, witnessbox-store], verbs: [get]}
