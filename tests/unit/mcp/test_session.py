"""A session's sandboxes, against a client that keeps them in a dictionary."""

import asyncio
from itertools import count
from types import SimpleNamespace

import pytest

from witnessbox import InputRefused
from witnessbox.mcp.outputs import Outputs
from witnessbox.mcp.session import Session
from witnessbox.mcp.tools.work import WorkTools


class Cluster:
    def __init__(self):
        self.live, self.numbers, self.may_start, self.asked = {}, count(1), asyncio.Event(), asyncio.Event()
        self.sandboxes = self.snapshots = self.checks = self
        self.may_start.set()

    async def create(self, **fields):
        return await self.submit({"spec": fields})

    async def submit(self, manifest):
        self.asked.set()
        await self.may_start.wait()
        return Resource(self, manifest["spec"])

    async def run(self, _name, ref):
        return Resource(self, {})

    async def delete(self, _snapshot):
        pass


class Resource:
    def __init__(self, cluster, spec):
        self.cluster, self.name = cluster, f"box-{next(cluster.numbers)}"
        self.manifest = {"apiVersion": "v1", "metadata": {"name": self.name}, "spec": spec}
        self.status = SimpleNamespace(ended=None, approvals=None, change=None)
        cluster.live[self.name] = self

    async def refresh(self):
        await asyncio.sleep(0)
        return self.status

    async def snapshot(self, ttl):
        return SimpleNamespace(name="saved")

    async def wait(self):
        self.cluster.asked.set()
        await asyncio.Event().wait()

    async def delete(self):
        del self.cluster.live[self.name]


def left_after(work):
    async def main():
        async with Session(cluster := Cluster(), {"egress": ["example.org"]}) as session:
            await work(session, cluster)
        return sorted(cluster.live)

    return asyncio.run(main())


def test_a_new_sandbox_is_as_narrow_as_the_one_that_ended():
    async def work(session, _):
        first = await session.sandbox()
        assert not await session.forget_if_ended()
        first.manifest["spec"], first.status.ended = {"egress": [], "allowedCommands": ["ls"]}, True
        assert await session.forget_if_ended()
        assert (await session.sandbox()).manifest["spec"] == {"egress": [], "allowed_commands": ["ls"]}

    assert left_after(work) == []


def test_a_restore_does_not_get_round_a_suspension():
    async def work(session, cluster):
        await session.snapshot()
        cluster.live["box-1"].manifest["spec"]["suspended"] = True
        with pytest.raises(InputRefused, match="suspended"):
            await session.restore("saved")
        assert (await session.sandbox()).name == "box-1"

    assert left_after(work) == []


def test_only_the_last_frozen_change_and_approved_ones_keep_their_sandboxes():
    async def work(session, cluster):
        await session.snapshot()
        cluster.live["box-1"].status.approvals = [SimpleNamespace(digest="a", phase="Approved")]
        for _ in range(3):
            (await session.restore("saved")).status.change = SimpleNamespace(digest="b")

    assert left_after(work) == ["box-1", "box-4"]


def test_a_restore_that_is_cancelled_and_repeated_leaves_nothing():
    async def work(session, cluster):
        await session.snapshot()
        cluster.may_start.clear()
        cluster.asked.clear()
        first = asyncio.create_task(session.restore("saved"))
        await cluster.asked.wait()
        first.cancel()
        second = asyncio.create_task(session.restore("saved"))
        for _ in range(10):
            await asyncio.sleep(0)
        cluster.may_start.set()
        assert (await second).name == "box-3"

    assert left_after(work) == []


def test_the_end_waits_for_a_cancelled_check_to_be_deleted():
    async def work(session, cluster):
        async def call():
            with session.call():
                await WorkTools(session, Outputs(), ["pr"]).run_check("pr")

        running = asyncio.create_task(call())
        await cluster.asked.wait()
        assert cluster.live
        running.cancel()

    assert left_after(work) == []
