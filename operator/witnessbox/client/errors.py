"""What the client raises."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from witnessbox.api.base import DURATION, QUANTITY
from witnessbox.kube.api import TROUBLE, ApiError

_BAD_INPUT = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.CONFLICT,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


class WitnessboxError(Exception):
    pass


class InputRefused(WitnessboxError):
    """What was asked for must change."""


class ClusterError(WitnessboxError):
    """The cluster could not do it."""


@contextmanager
def translated(server: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status in _BAD_INPUT:
            raise InputRefused(_plainly(str(error))) from error
        if error.status == HTTPStatus.NOT_FOUND and not str(error).startswith("namespaces "):
            raise ClusterError(f"Witnessbox is not installed on {server}. Install its Helm chart.") from error
        raise ClusterError(f"The API server refused: {error}") from error
    except TROUBLE as error:
        detail = str(error) or type(error).__name__
        raise ClusterError(f"Cannot reach {server} ({detail}). Check the kubeconfig and its context.") from error


def _plainly(message: str) -> str:
    for pattern, example in ((DURATION, "a duration such as 90s, 30m or 2d"), (QUANTITY, "such as 512Mi, 1Gi or 0.5")):
        message = message.replace(f"in body should match '{pattern}'", f"must be {example}")
    way_out = ". Delete it first, or use metadata.generateName." if message.endswith("already exists") else ""
    return message + way_out
