import pytest

from e2e.support.credentials import Api, stored_value
from e2e.support.egress_site import site_fixture  # noqa: F401


@pytest.fixture(scope="module")
def api(site):
    return Api(site)


@pytest.fixture
def value(cluster):
    with stored_value(cluster) as made:
        yield made


@pytest.fixture
def class_name(new_class, api, value):
    """A class whose credential `api` is for any request to the API."""
    return new_class(**api.class_spec(api.credential(value.key), images=["*"], secretNames=["sandbox-*"]))
