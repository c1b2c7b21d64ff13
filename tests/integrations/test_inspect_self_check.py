import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from witnessbox.integrations.inspect import WitnessboxEnvironment

pytestmark = pytest.mark.anyio

NEED_ROOT = ("test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user")


@pytest.fixture(scope="module")
async def environment():
    environments = await WitnessboxEnvironment.sample_init("self_check", None, {})
    assert (await environments["default"].exec(["ps", "aux"])).success, "two checks prove nothing without ps"
    yield environments["default"]
    await WitnessboxEnvironment.sample_cleanup("self_check", None, environments, interrupted=False)


@pytest.fixture
def sandbox_env(environment, request):
    if request.node.originalname in NEED_ROOT:
        request.applymarker(pytest.mark.xfail(reason="It needs root.", strict=True, raises=SandboxUserUnsupportedError))
    return environment


async def test_a_command_that_cannot_be_sent_is_a_result(environment):
    assert (await environment.exec(["echo", "\0"])).returncode == 126
