apiVersion: apps/v1
kind: Deployment
metadata:
  name: witnessbox-gateway
  namespace: {{ .Release.Namespace }}
  labels: {{- include "witnessbox.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  selector:
    matchLabels: {{- include "witnessbox.selector" "gateway" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "witnessbox.selector" "gateway" | nindent 8 }}
    spec:
      serviceAccountName: witnessbox-gateway
      {{- include "witnessbox.podSecurity" . | nindent 6 }}
      containers:
        - name: gateway
          command: [python3, -m, witnessbox.gateway]
          ports:
            - {name: api, containerPort: 8080}
            - {name: proxy, containerPort: 3128}
            - {name: canary, containerPort: 7007}
            - {name: monitoring, containerPort: 9090}
          resources: {{- toYaml .Values.gateway.resources | nindent 12 }}
          {{- include "witnessbox.server" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: witnessbox-gateway
  namespace: {{ .Release.Namespace }}
  labels: {{- include "witnessbox.labels" . | nindent 4 }}
spec:
  selector: {{- include "witnessbox.selector" "gateway" | nindent 4 }}
  ports:
    - {name: api, port: 8080, targetPort: api}
    - {name: proxy, port: 3128, targetPort: proxy}
---
# The canary must be open to everyone: a sandbox that cannot reach it is then held back by its own policy alone.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: witnessbox-gateway
  namespace: {{ .Release.Namespace }}
  labels: {{- include "witnessbox.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "witnessbox.selector" "gateway" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7007}, {port: 3128}, {port: 8080}, {port: 9090}]
