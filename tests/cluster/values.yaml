sandboxes:
  proofTimeout: 10s
