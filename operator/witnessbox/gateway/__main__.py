import asyncio

from witnessbox.api import names
from witnessbox.gateway.canary import Canary
from witnessbox.gateway.proxy import refuse
from witnessbox.gateway.relay import Relay
from witnessbox.kube.api import Api
from witnessbox.kube.credentials import Credentials
from witnessbox.serving.keys import Keys
from witnessbox.serving.process import ServerSettings, listen, run_server
from witnessbox.serving.startup import eventually

# A full backlog drops connections silently, and to the proof a silent canary is a blocked one.
_BACKLOG = 4096


async def serve(settings: ServerSettings, ready: asyncio.Event) -> None:
    async with Api(Credentials.load()) as api:
        keys = await eventually("read the operator's key", lambda: Keys.read(api, settings.namespace))
        canary = await asyncio.get_running_loop().create_server(Canary, port=names.CANARY_PORT, backlog=_BACKLOG)
        proxy = await asyncio.start_server(refuse, port=names.PROXY_PORT, backlog=_BACKLOG)
        relay = await listen(Relay(api, keys).application(), names.GATEWAY_API_PORT)
        try:
            ready.set()
            await asyncio.Future()
        finally:
            proxy.close()  # Before the canary, so that no proof sees a live proxy beside a dead canary.
            canary.close()
            await relay.cleanup()


def main() -> None:
    settings = ServerSettings()
    run_server(settings, lambda ready: serve(settings, ready))


if __name__ == "__main__":
    main()
