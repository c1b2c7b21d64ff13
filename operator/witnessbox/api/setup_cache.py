"""The cache of a run's setup steps: what a step asks for, and what status and the record say of it."""

from pydantic import Field

from witnessbox.api.base import Model, Path


class StepCache(Model):
    files: list[Path] | None = Field(None, max_length=64)
    """The files and folders of the workspace that the step sees, such as a lock file. They are relative to /work, and
    may be globs in which * also matches a slash. Default: none."""


class CachedStep(Model):
    name: str
    """The name of the setup step."""
    key: str
    """SHA-256 over all that the step, and each step before it, depends on."""
    reused: bool
    """True if the step was not run, because its files came from the cache."""
    digest: str | None = None
    """The digest of the cached result that was used, or that this run has stored."""
    problem: str | None = None
    """Why the cache could not be read or written. The step ran all the same."""
