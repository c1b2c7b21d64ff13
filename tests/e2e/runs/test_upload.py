"""The way in through the gateway, with archives and tokens that the command line would never send."""

import asyncio
import io
import tarfile

import pytest

from e2e.support.harness import API_VERSION, message, outcome, results, shell
from witnessbox.api.witness_run import WitnessRun
from witnessbox.client.errors import ClusterError, InputRefused
from witnessbox.client.transport.connection import Connection
from witnessbox.client.transport.resource_handle import ResourceHandle
from witnessbox.client.transport.tunnel import TunnelPool
from witnessbox.client.workspace.upload import upload_archive, waits_for_upload
from witnessbox.wire.messages import core
from witnessbox.wire.messages.job import Start, Witness


def archive(*members):
    """Each member is a file's name, or a link's name and target."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for member in members:
            info = tarfile.TarInfo(member if isinstance(member, str) else member[0])
            if not isinstance(member, str):
                info.type, info.linkname = tarfile.SYMTYPE, member[1]
            tar.addfile(info)
    return packed.getvalue()


def with_waiting_run(tenant, act):
    async def main():
        spec = {"sandbox": {"workspace": {"upload": {}}}, "witnesses": [shell("ls")]}
        manifest = {"apiVersion": API_VERSION, "kind": "WitnessRun", "metadata": {"generateName": "up-"}, "spec": spec}
        async with Connection(tenant.namespace, kubeconfig=str(tenant.cluster.kubeconfig)) as connection:
            run = await ResourceHandle.create(connection, WitnessRun, manifest)
            await run.until(waits_for_upload)
            await act(run)
            return run.manifest

    return tenant.ended(asyncio.run(main()))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (archive("fine", "../escape"), "'../escape' leads out of the workspace"),
        (archive("/etc/escape"), "'/etc/escape' leads out of the workspace"),
        (archive(("link", "/tmp"), "link/escape"), "a path through 'link'"),
        (archive("a", "b")[:700], "not a whole tar archive"),
    ],
    ids=["dot-dot", "absolute", "through-a-link", "cut-short"],
)
def test_an_unsafe_archive_is_refused_with_the_cause(tenant, content, cause):
    run = with_waiting_run(tenant, lambda run: upload_archive(run, iter([content])))

    assert outcome(run) == ("ERROR", "InvalidWorkspace")
    assert cause in message(run)


def test_an_upload_that_breaks_off_ends_the_run(tenant):
    def pieces():
        yield archive("a")[:512]
        raise InputRefused("the disk went away")

    async def act(run):
        with pytest.raises(InputRefused):
            await upload_archive(run, pieces())

    assert outcome(with_waiting_run(tenant, act)) == ("ERROR", "UploadInterrupted")


def test_only_its_own_token_opens_a_run_and_only_for_a_clients_requests(tenant):
    async def act(run):
        with pytest.raises(ClusterError, match="turned the request down"):
            await upload_archive(
                ResourceHandle(run.connection, WitnessRun, run.manifest, "another"), iter([archive("in")])
            )
        start = Start(True, "/", core.Proxy(""), {}, {}, [Witness("early", command=["true"])])
        with pytest.raises(InputRefused, match="may not send Start"):
            await TunnelPool(run).ask(start, core.Done)
        await upload_archive(run, iter([archive("rightful")]))

    assert results(with_waiting_run(tenant, act))["check"]["stdout"] == "rightful\n"


@pytest.mark.slow
def test_a_run_whose_client_never_comes_ends_at_its_timeout(tenant):
    run = tenant.retired(tenant.start_run(shell("true"), sandbox={"workspace": {"upload": {}}}, timeout="12s"))

    assert outcome(run) == ("ERROR", "WaitingForUpload")
    assert tenant.sandbox_pods() == []
