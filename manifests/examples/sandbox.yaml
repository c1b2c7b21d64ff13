# kubectl apply -f sandbox.yaml && kubectl wait wbx/clock --for condition=Ready
# kubectl logs -f "$(kubectl get wbx clock -o jsonpath='{.status.podName}')"
apiVersion: witnessbox.dev/v1alpha1
kind: Sandbox
metadata:
  name: clock
spec:
  command: [bash, -c, 'while true; do echo "$GREETING, it is $(date +%T)"; sleep 1; done']
  env:
    - {name: GREETING, value: Hello}
  resources: {memory: 128Mi}
  ttl: 5m
