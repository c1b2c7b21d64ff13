{{- $port := .Values.gateway.port | default 8080 | int }}
{{- if has $port (list 3128 7007 7008 9090) }}
{{- fail (printf "gateway.port: the gateway already uses %d for something else. Choose another, such as 10250." $port) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: witnessbox-gateway
  namespace: {{ .Release.Namespace }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "witnessbox.selector" "gateway" | nindent 6 }}
  template:
    metadata: {{- include "witnessbox.podMetadata" (list . "gateway") | nindent 6 }}
    spec:
      {{- include "witnessbox.pod" (list . "gateway") | nindent 6 }}
      {{- include "witnessbox.scheduling" (list . "gateway") | nindent 6 }}
      containers:
        - name: gateway
          command: [python3, -m, witnessbox.gateway]
          ports:
            - {name: api, containerPort: {{ $port }}}
            - {name: proxy, containerPort: 3128}
            - {name: canary, containerPort: 7007}
            - {name: canary-udp, containerPort: 7007, protocol: UDP}
            - {name: control, containerPort: 7008}
            - {name: monitoring, containerPort: 9090}
          resources: {{- toYaml .Values.gateway.resources | nindent 12 }}
          {{- include "witnessbox.server" (list . "gateway") | nindent 10 }}
            - name: WITNESSBOX_POD_IPS
              valueFrom: {fieldRef: {fieldPath: status.podIPs}}
            - {name: WITNESSBOX_API_PORT, value: {{ quote $port }}}
            - {name: WITNESSBOX_MAY_LIST_SERVICES, value: {{ empty .Values.namespaces | quote }}}
            - {name: WITNESSBOX_MAX_CONNECTIONS, value: {{ int .Values.gateway.maxConnections | quote }}}
            - {name: WITNESSBOX_SOCKET_BUFFER_SIZE, value: {{ .Values.gateway.socketBufferSize | default "512Ki" | quote }}}
            - {name: WITNESSBOX_CREDENTIAL_SECRETS, value: {{ include "witnessbox.credentialSecrets" . | quote }}}
            {{- with (.Values.credentials).caSecret }}
            - {name: WITNESSBOX_CA_SECRET, value: {{ quote . }}}
            {{- end }}
            {{- with .Values.egress }}
            - {name: WITNESSBOX_CLUSTER_RANGES, value: {{ .clusterRanges | default list | toJson | quote }}}
            - {name: WITNESSBOX_NO_PROXY, value: {{ toJson .noProxy | quote }}}
            - {name: WITNESSBOX_DENIED_RANGES, value: {{ toJson .deniedRanges | quote }}}
            - {name: WITNESSBOX_MAX_CONNECTIONS_PER_SANDBOX, value: {{ int .maxConnectionsPerSandbox | quote }}}
            - {name: WITNESSBOX_IDLE_TIMEOUT, value: {{ .idleTimeout | quote }}}
            {{- with .upstreamProxy }}
            - {name: WITNESSBOX_UPSTREAM_PROXY, value: {{ quote . }}}
            {{- end }}
            {{- with .upstreamProxySecret }}
            - name: WITNESSBOX_UPSTREAM_USERNAME
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}
            - name: WITNESSBOX_UPSTREAM_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}
            {{- end }}
            {{- end }}
      volumes:
        - {name: ca, configMap: {name: witnessbox-ca}}
---
apiVersion: v1
kind: Service
metadata:
  name: witnessbox-gateway
  namespace: {{ .Release.Namespace }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
spec:
  selector: {{- include "witnessbox.selector" "gateway" | nindent 4 }}
  ports:
    - {name: api, port: 8080, targetPort: api}
    - {name: proxy, port: 3128, targetPort: proxy}
    - {name: canary, port: 7007, targetPort: canary}
    - {name: canary-udp, port: 7007, targetPort: canary-udp, protocol: UDP}
---
# The canary must be open to everyone: a sandbox that cannot reach it is then held back by its own policy alone.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: witnessbox-gateway
  namespace: {{ .Release.Namespace }}
  {{- include "witnessbox.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "witnessbox.selector" "gateway" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7007}, {port: 7007, protocol: UDP}, {port: 7008}, {port: 3128}, {port: {{ $port }}}, {port: 9090}]
{{ include "witnessbox.disruptionBudget" (list . "gateway") }}
