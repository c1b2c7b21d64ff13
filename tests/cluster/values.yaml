sandboxes:
  proofTimeout: 10s
  imagePullTimeout: 8s
