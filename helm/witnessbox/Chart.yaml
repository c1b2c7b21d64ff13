apiVersion: v2
name: witnessbox
description: Runs untrusted code in pods whose isolation is proven before it starts.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
