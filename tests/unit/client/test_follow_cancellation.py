import asyncio
from types import SimpleNamespace

import pytest

from witnessbox.client.transport.follow import Follower


@pytest.mark.parametrize("turns", range(4))
def test_a_cancellation_that_comes_with_a_new_version_is_not_lost(turns):
    async def check():
        follower = Follower(SimpleNamespace(outage_timeout=60), "", {"metadata": {"name": "a"}}, lambda: 60)
        is_watching = asyncio.Event()

        async def watch(_after):
            is_watching.set()

        async def follow():
            async for _ in follower.versions():
                pass

        follower._watch = watch
        following = asyncio.create_task(follow())
        await is_watching.wait()
        follower._events.put_nowait({})
        for _ in range(turns):
            await asyncio.sleep(0)
        following.cancel()
        await asyncio.wait([following], timeout=5)
        assert following.cancelled()

    asyncio.run(check())
