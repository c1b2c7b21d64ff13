"""Decisions about snapshots: what they hold, what a new sandbox inherits, when to suspend, and what may be cached."""
