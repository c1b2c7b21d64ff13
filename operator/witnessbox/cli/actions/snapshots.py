"""Takes snapshots of Sandboxes, and forks, suspends and resumes them."""

from witnessbox.cli.actions.cluster import connected
from witnessbox.cli.exit_codes import ExitCode
from witnessbox.cli.options import KubeTarget
from witnessbox.cli.output.console import say


async def take(target: KubeTarget, name: str, snapshot_name: str | None, ttl: str | None) -> int:
    async with connected(target, name) as sandbox:
        snapshot = await sandbox.snapshot(snapshot_name, ttl=ttl)
    say(f"Saved {snapshot.size:,} bytes, with the digest {snapshot.digest}.")
    print(snapshot.name)
    return ExitCode.OK


async def fork(target: KubeTarget, name: str, count: int) -> int:
    async with connected(target, name) as sandbox:
        forks = await sandbox.fork(count)
    print(*(each.name for each in forks), sep="\n")
    return ExitCode.OK


async def suspend(target: KubeTarget, name: str) -> int:
    async with connected(target, name) as sandbox:
        await sandbox.suspend()
    print(f"{sandbox.name} is suspended, and is kept until {sandbox.status.expires_at:%Y-%m-%dT%H:%M:%SZ}.")
    return ExitCode.OK


async def resume(target: KubeTarget, name: str) -> int:
    async with connected(target, name) as sandbox:
        await sandbox.resume()
    print(f"{sandbox.name} is running, and expires at {sandbox.status.expires_at:%Y-%m-%dT%H:%M:%SZ}.")
    return ExitCode.OK
