import pytest
from hypothesis import settings

from cluster import Cluster

# They replace or extend the cluster, so pytest collects them only when their folder or file is named.
collect_ignore = ["environments"]
collect_ignore += ["integrations"]  # They need another Python environment, in which e2e/agents starts them.

# The same examples on every run, and no deadline for a busy machine to miss.
settings.register_profile("repeatable", derandomize=True, deadline=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def cluster() -> Cluster:
    return Cluster.current()
