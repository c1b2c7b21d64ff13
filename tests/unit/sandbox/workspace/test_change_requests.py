"""The sidecar's handling of requests to freeze and apply a change."""

import asyncio
import shutil

import pytest

from unit.support.change_rig import plant, staged, tree_of
from witnessbox.sandbox.workspace import change_requests
from witnessbox.wire.messages.core import Cause, Failed
from witnessbox.wire.messages.fill import Source
from witnessbox.wire.messages.workspace import Applied, Apply, Freeze, Reset


class Rig:
    def __init__(self, folder, source):
        self.work, staging = staged(folder, {"a": b"old\n"})
        self.changes = change_requests.ChangeHandler(staging, source, None)

    async def freeze(self, content, keep=""):
        (self.work / "a").write_bytes(content)
        return (await self.changes.answer(Freeze(content.hex(), keep))).digest

    async def apply(self, digest):
        return await self.changes.answer(Apply(digest, digest, "", "author", "approver"))

    async def cause(self, asking):
        with pytest.raises(Failed) as caught:
            await asking
        return caught.value.failure.cause


@pytest.fixture
def claim(tmp_path, monkeypatch):
    monkeypatch.setattr(change_requests, "SOURCE", str(tmp_path / "claim"))
    return plant(tmp_path / "claim", {"a": b"old\n"})


def test_it_holds_the_latest_change_and_the_one_in_status(tmp_path, claim):
    async def scenario(rig):
        in_status = await rig.freeze(b"1\n")
        dropped = await rig.freeze(b"2\n", keep=in_status)
        await rig.freeze(b"3\n", keep=in_status)
        assert await rig.cause(rig.apply(dropped)) is Cause.APPLY_FAILED
        await rig.apply(in_status)

    asyncio.run(scenario(Rig(tmp_path, Source.CLAIM)))
    assert tree_of(claim) == {"a": b"1\n"}


@pytest.mark.parametrize("source", [Source.FILES, Source.CONFIG_MAP, Source.GIT])
def test_some_sources_take_no_change(tmp_path, claim, source):
    async def scenario(rig):
        assert await rig.cause(rig.apply(await rig.freeze(b"1\n"))) is Cause.PATH_NOT_ALLOWED

    asyncio.run(scenario(Rig(tmp_path, source)))
    assert tree_of(claim) == {"a": b"old\n"}


def test_a_change_that_reached_the_source_is_applied_even_if_the_baseline_cannot_follow(tmp_path, claim):
    async def scenario(rig):
        digest = await rig.freeze(b"1\n")
        shutil.rmtree(next(tmp_path.rglob("baseline")))
        assert await rig.apply(digest) == Applied()
        for request in (Freeze("next"), Reset("next")):
            with pytest.raises(Failed, match="Go on in a new sandbox"):
                await rig.changes.answer(request)

    asyncio.run(scenario(Rig(tmp_path, Source.CLAIM)))
    assert tree_of(claim) == {"a": b"1\n"}
