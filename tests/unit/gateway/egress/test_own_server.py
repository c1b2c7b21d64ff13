import pytest

from witnessbox.gateway.egress.own_server import is_for_own_server

POD = "10.244.0.7"


@pytest.mark.parametrize(
    ("host", "peer", "scope", "goes_back"),
    [
        *((host, POD, "sandbox", True) for host in ("::1", "::", "127.9.9.9", "0.0.0.0", POD)),
        ("10.244.0.8", POD, "sandbox", False),
        ("example.org", POD, "sandbox", False),
        ("127.0.0.1", "10.244.0.8", "sandbox", False),
        ("127.0.0.1", POD, "workspace", False),
    ],
)
def test_only_user_code_in_the_pod_itself_is_passed_back_to_it(host, peer, scope, goes_back):
    assert is_for_own_server(host, peer, scope, POD) is goes_back
