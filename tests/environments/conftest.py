"""The environments use the fixtures of the end-to-end tests, except those that would outlast a replaced cluster."""

import pytest

from e2e.conftest import (  # noqa: F401
    approver,
    author,
    cluster_object,
    enforcer,
    gateway,
    new_claim,
    new_class,
    new_tenant,
    operator,
    tenant,
    viewer,
)

# A module's first test also waits for the downloads, and for the environment to start.
TIME_LIMIT = 1200


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("environment") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(TIME_LIMIT))


@pytest.fixture(scope="session", autouse=True)
def private_node(cluster):
    if cluster.is_kind:
        pytest.skip("the environments are built on the private node, and this cluster is kind")
