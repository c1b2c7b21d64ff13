"""Thin access to the API server. Objects stay JSON, so that no field is lost on the way through."""
