"""Arguments that several commands take."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def option(*flags: str, metavar: str | None = None, panel: str | None = None, help: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


def _sandbox_option(*flags: str, metavar: str | None = None, help: str) -> Any:
    return option(*flags, metavar=metavar, panel="Sandbox", help=help)


def _complete_name(call: typer.Context, incomplete: str) -> list[str]:
    import asyncio

    from witnessbox import AsyncClient, WitnessboxError

    def given(key: str) -> Any:
        return call.params.get(key) or call.find_root().params.get(key)

    async def names() -> list[str]:
        async with AsyncClient(given("namespace"), context=given("context"), kubeconfig=given("kubeconfig")) as client:
            async with asyncio.timeout(3):
                return [sandbox.name for sandbox in await client.sandboxes.list()]

    with suppress(WitnessboxError, TimeoutError):
        return [name for name in asyncio.run(names()) if name.startswith(incomplete)]
    return []


def sandbox_name(metavar: str = "NAME", help: str = "The Sandbox.") -> Any:
    return typer.Argument(metavar=metavar, help=help, autocompletion=_complete_name, show_default=False)


Name = Annotated[str, sandbox_name()]
Shape = Annotated[Literal["json", "yaml", "name"] | None, option("--output", "-o", help="Print the resource.")]
Everywhere = Annotated[bool, option("--all-namespaces", "-A", help="In every namespace.")]
Env = Annotated[
    list[str] | None, _sandbox_option("--env", "-e", metavar="K=V", help="Set a variable. K alone passes yours on.")
]
Writable = Annotated[
    list[str] | None, _sandbox_option("--writable", metavar="PATH", help="A writable folder of the copy, or . for all.")
]
Image = Annotated[str | None, _sandbox_option("--image", help="Default: the class's.")]
WritableImage = Annotated[
    list[str] | None,
    _sandbox_option("--writable-image", metavar="PATH", help="A folder of the image to make writable."),
]
WorkingDir = Annotated[str | None, _sandbox_option("--workdir", metavar="PATH", help="Where commands start.")]
ClassName = Annotated[str | None, _sandbox_option("--class", metavar="NAME", help="The SandboxClass.")]
FromSnapshot = Annotated[
    str | None, _sandbox_option("--from-snapshot", metavar="NAME", help="Start with the files of this snapshot.")
]
Memory = Annotated[str | None, _sandbox_option("--memory", metavar="SIZE", help="Memory limit, such as 1Gi.")]
Cpu = Annotated[str | None, _sandbox_option("--cpu", metavar="CORES", help="Processor limit, such as 2 or 500m.")]
Disk = Annotated[str | None, _sandbox_option("--disk", metavar="SIZE", help="Room in all writable folders.")]
Tmp = Annotated[str | None, _sandbox_option("--tmp", metavar="SIZE", help="Hold /tmp in memory, with this size.")]
EnvSecret = Annotated[
    list[str] | None, _sandbox_option("--env-secret", metavar="K=SECRET/KEY", help="Set a variable from a Secret.")
]
Git = Annotated[str | None, _sandbox_option("--git", metavar="URL@REF", help="Clone the workspace.")]
GitSecret = Annotated[str | None, _sandbox_option("--git-secret", metavar="NAME", help="The Secret for --git.")]
GitDepth = Annotated[
    int | None, _sandbox_option("--git-depth", metavar="N", help="Commits to fetch, or 0 for all. Default: 1.")
]
GitTags = Annotated[bool, _sandbox_option("--git-tags", help="Fetch the tags too.")]
GitRefs = Annotated[list[str] | None, _sandbox_option("--git-fetch", metavar="REF", help="A further branch or ref.")]
GitSubmodules = Annotated[bool, _sandbox_option("--git-submodules", help="Fetch the submodules too.")]
Allow = Annotated[list[str] | None, _sandbox_option("--allow", metavar="HOST[:PORT]", help="A host that it may reach.")]
Credentials = Annotated[
    list[str] | None, _sandbox_option("--credential", metavar="NAME", help="A credential of the class to use.")
]
AllowCommand = Annotated[
    list[str] | None,
    _sandbox_option("--allow-command", metavar="WORDS", help="Allow commands that start so. Default: all."),
]
Junit = Annotated[Path | None, option("--junit", metavar="FILE", panel="Output", help="Write a JUnit report.")]
Summary = Annotated[
    Path | None, option("--summary", metavar="FILE", panel="Output", help="Write Markdown for a pull request.")
]
ArtifactsFolder = Annotated[
    Path | None, option("--artifacts", metavar="DIR", panel="Output", help="Fetch the artifacts into this folder.")
]
JunitCases = Annotated[
    bool, option("--junit-cases", panel="Output", help="Add the cases of each witness's own report to --junit.")
]
