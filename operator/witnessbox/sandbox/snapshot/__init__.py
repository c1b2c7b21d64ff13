"""Turns folders into packs and back. The supervisor does that for its folders, and the sidecar for the workspace.

A tree is a series of groups. Each is one pack with a listing (`rows`), followed by packs with the contents of the files
in that listing. Where a pack ends depends on the paths and the sizes alone, so a change to one file changes few packs.

Neither direction follows a link, as user code wrote the files. Neither uses a thread, as the supervisor forks.
"""
