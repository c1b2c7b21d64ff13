"""The Kopf side. Its handlers only say that something changed; the reconciler looks for itself."""

from collections.abc import Awaitable, Callable
from typing import Any

import kopf

from witnessbox.api import names
from witnessbox.api.owner import OWNER_KINDS, Owner
from witnessbox.controller.reconciler import Reconciler
from witnessbox.controller.ref import Ref
from witnessbox.kube.credentials import Credentials


async def run_kopf(credentials: Credentials, reconciler: Reconciler, stop: Callable[[], Awaitable[None]]) -> None:
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # Needs no right to watch every CRD and namespace.
    settings.watching.server_timeout, settings.watching.client_timeout = 240, 270
    # On the server's side: a decorator's labels= would still stream every pod of the cluster.
    settings.watching.label_selectors["v1", "pods"] = names.SANDBOX_LABEL

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.ConnectionInfo:
        scheme, _space, token = credentials.headers()["Authorization"].partition(" ")
        configuration = credentials.configuration
        return kopf.ConnectionInfo(
            server=configuration.host, ca_path=configuration.ssl_ca_cert, scheme=scheme, token=token
        )

    @kopf.on.cleanup(registry=registry)
    async def on_cleanup(**_: Any) -> None:
        await stop()  # Kopf would wait for our tasks, and they never end by themselves.

    @kopf.on.event("v1", "pods", registry=registry)
    async def on_pod(event: kopf.RawEvent, **_: Any) -> None:
        pod = dict(event["object"])
        if ref := Ref.to_owner_of(event["object"]["metadata"]):
            reconciler.pod_changed(ref, pod)

    def watch_owners(kind: type[Owner]) -> None:
        # Finished resources can number tens of thousands, and Kopf keeps all that it watches in memory.
        settings.watching.label_selectors[names.GROUP, kind.plural] = f"!{names.RETIRED_LABEL}"

        @kopf.on.event(names.GROUP, names.VERSION, kind.plural, id=kind.plural, registry=registry)
        async def on_owner(meta: kopf.Meta, **_: Any) -> None:
            reconciler.queue.add(Ref.to(kind, meta))

    for kind in OWNER_KINDS:
        watch_owners(kind)
    await kopf.operator(registry=registry, settings=settings, standalone=True, clusterwide=True)
