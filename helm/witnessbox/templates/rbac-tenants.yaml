{{- if not .Values.secondary }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: witnessbox-view
  {{- $labels := dict "rbac.authorization.k8s.io/aggregate-to-view" "true" }}
  {{- include "witnessbox.metadataWith" (dict "root" . "labels" $labels) | nindent 2 }}
rules:
  - apiGroups: [witnessbox.dev]
    resources: [sandboxes, sandboxsnapshots, witnessruns, witnesschecks, auditrecords, changeapprovals]
    verbs: [get, list, watch]
  # They open the store. A ClusterStoreToken can be read only through a cluster-wide binding.
  - {apiGroups: [witnessbox.dev], resources: [storetokens, clusterstoretokens], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: witnessbox-edit
  {{- $labels := dict "rbac.authorization.k8s.io/aggregate-to-edit" "true" }}
  {{- include "witnessbox.metadataWith" (dict "root" . "labels" $labels) | nindent 2 }}
rules:
  - apiGroups: [witnessbox.dev]
    resources: [sandboxes, sandboxsnapshots, witnessruns]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # As in witnessbox-view, so that this role is enough where roles do not aggregate.
  - {apiGroups: [witnessbox.dev], resources: [witnesschecks, auditrecords, changeapprovals], verbs: [get, list, watch]}
  - {apiGroups: [witnessbox.dev], resources: [storetokens, clusterstoretokens], verbs: [get, list]}
---
# Part of admin, and not of edit. It is enough by itself to read a frozen change and approve it, and runs nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: witnessbox-approver
  {{- $labels := dict "rbac.authorization.k8s.io/aggregate-to-admin" "true" }}
  {{- include "witnessbox.metadataWith" (dict "root" . "labels" $labels) | nindent 2 }}
rules:
  - {apiGroups: [witnessbox.dev], resources: [changeapprovals], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [witnessbox.dev], resources: [sandboxes, witnesschecks, auditrecords], verbs: [get, list, watch]}
  - {apiGroups: [witnessbox.dev], resources: [storetokens, clusterstoretokens], verbs: [get, list]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
---
# Part of admin, and not of edit. Whoever has it decides what a gate accepts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: witnessbox-check-admin
  {{- $labels := dict "rbac.authorization.k8s.io/aggregate-to-admin" "true" }}
  {{- include "witnessbox.metadataWith" (dict "root" . "labels" $labels) | nindent 2 }}
rules:
  - apiGroups: [witnessbox.dev]
    resources: [witnesschecks]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# Every client may read the classes, to learn what they can ask for.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: witnessbox-class-reader
  {{- include "witnessbox.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [witnessbox.dev], resources: [sandboxclasses], verbs: [get, list, watch]}
---
{{- end }}
# Every client may connect to this one port. The gateway opens only for a resource's own token, or a StoreToken.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: witnessbox-client
  namespace: {{ .Release.Namespace }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["witnessbox-gateway:api"], verbs: [get, create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [witnessbox-public-keys], verbs: [get]}
  # A client that waits reads the Lease, to tell a long run from an operator that has stopped.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [witnessbox-operator], verbs: [get]}
