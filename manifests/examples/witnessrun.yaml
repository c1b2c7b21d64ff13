# kubectl apply -f witnessrun.yaml && kubectl wait wrun/hello --for condition=Finished && kubectl get wrun hello
apiVersion: witnessbox.dev/v1alpha1
kind: WitnessRun
metadata:
  name: hello
spec:
  sandbox:
    workspace:
      files:
        config.json: '{"replicas": 3}'
  witnesses:
    - name: has-spare-replicas
      language: python
      code: |
        import json
        assert json.load(open("config.json"))["replicas"] >= 2
    - name: cannot-edit-its-input
      command: [sh, -c, "! touch config.json"]
