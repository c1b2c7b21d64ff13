"""Restores that run side by side read each pack once, and nothing is kept beyond them."""

import asyncio
from types import SimpleNamespace

import pytest

from witnessbox.controller.snapshot.recent_packs import RecentPacks
from witnessbox.policy.store.layout import Space
from witnessbox.policy.store.protocol import StoreError

TEAM, OTHER = Space("team", "1"), Space("other", "2")


def test_a_read_is_shared_within_its_namespace_while_both_restores_last():
    asked, stored = [], {(TEAM, "snapshots/a"): b"pack"}

    async def get(*place):
        asked.append(place)
        await asyncio.sleep(0)
        return stored.get(place)

    async def main():
        recent = RecentPacks(SimpleNamespace(get=get))
        with recent:
            with recent:
                cancelled, kept = (asyncio.create_task(recent.read(TEAM, "a")) for _ in range(2))
                await asyncio.sleep(0)
                cancelled.cancel()
                assert (await kept, await recent.read(TEAM, "a"), len(asked)) == (b"pack", b"pack", 1)
                with pytest.raises(StoreError):
                    await recent.read(OTHER, "a")
                stored[OTHER, "snapshots/a"] = b"found again"
                assert await recent.read(OTHER, "a") == b"found again"
            stored.clear()
            with recent, pytest.raises(StoreError):
                await recent.read(TEAM, "a")

    asyncio.run(main())
