# Sandboxes in Kata's virtual machines. The cluster must have a RuntimeClass named kata.
#
# A folder in workspace.writablePaths, other than ".", is a subPath mount. That works only if Kata uses the node's
# emptyDir volumes. Where its configuration has disable_guest_empty_dir, set that to true. Then also add
# subPathMounts: true below, which gives the sandbox's user a name and its own folders.
apiVersion: witnessbox.dev/v1alpha1
kind: SandboxClass
metadata:
  name: kata
spec:
  runtimeClassName: kata
  # Kata ignores a pod's seccomp profile. Remove this line if its configuration has disable_guest_seccomp = false.
  requireSeccomp: false
