import pytest


@pytest.fixture
def store_files(cluster):
    if cluster.is_kind:
        pytest.skip("the store's volume is inside kind's node")
