"""The workspace sidecar: the container that fills /work from the source, and writes approved changes back.

User code never sees the source or its credentials. It works on a private copy, which `sources` and `checkout` read and
`writer` writes. For the writable folders of the workspace and the image, `staging` also saves a baseline: a second
copy, in a volume that only the sidecar mounts.

The operator can then make three requests (`change_requests`). Freeze compares /work with the baseline (`diff_scan`) and
writes the difference as a patch (`patch_writer`). Reset restores /work from the baseline (`reset`). Apply writes a
frozen patch to the source, which is a volume or a git branch (`git_push`, `git_head`), and moves the baseline forward.

User code may be running during all three, so they follow no symbolic link in /work, and their work is bounded
(`limits`).

For a snapshot, `saved_state` writes down what the baseline's files do not show. For the setup cache, `hiding` takes the
workspace out of /work for a while.
"""
