"""Snapshots, setup caches and large patches: how they get from a pod into the store and back, and when they go.

The bytes pass through the operator a pack at a time, and it never looks into one. `vault` keeps a namespace's writes
and its sweep apart, so that no pack is deleted while a new snapshot counts on it.
"""
