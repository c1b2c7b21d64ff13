"""The messages of the protocol, as dataclasses.

A message's class name is its type on the wire, and its field names are JSON keys, so neither can be renamed: pods
outlive an upgrade. A new field needs a default. Whatever is not in `baseline` is a capability, which is sent only to a
listener that lists it.

The operator's requests are idempotent, so one that lost its connection or was restarted sends them again.
"""
