"""A git server in the lab's namespace, a class that may reach it, and checks of its repository."""

from dataclasses import dataclass

from witnessbox.api.gate import Gate
from witnessbox.api.sandbox_class import Limits
from witnessbox.api.sandbox_spec import EgressRule
from witnessbox.api.witness_check import WitnessCheck
from witnessbox.api.witness_run import WitnessRun, WitnessRunStatus
from witnessbox.checkup.conformance import git_server
from witnessbox.checkup.conformance.lab import Lab
from witnessbox.checkup.conformance.server_pod import start_server
from witnessbox.checkup.conformance.service_accounts import tenant
from witnessbox.checkup.conformance.workloads import finish_manifest
from witnessbox.checkup.manifests import resource
from witnessbox.client.checks.checks import AsyncChecks
from witnessbox.client.specs import as_text
from witnessbox.kube.api import Manifest
from witnessbox.kube.checks import CHECKS

PHASE = "PR"
WITNESS = {"name": "tests", "command": ["sh", "ci/test.sh"]}


@dataclass(frozen=True)
class Repository:
    url: str
    class_name: str
    limits: Limits
    commits: dict[str, str]  # By branch.

    def on(self, ref: str) -> Manifest:
        """The sandbox of a run on this ref."""
        return {"sandboxClassName": self.class_name, "workspace": {"git": {"url": self.url, "ref": ref}}}


@dataclass(frozen=True)
class LabCheck:
    """A check that the administrator makes, and the tenant uses. Each scenario has one, with a criterion of its own."""

    lab: Lab
    repository: Repository
    name: str

    @classmethod
    async def named(cls, lab: Lab, name: str) -> "LabCheck":
        return cls(lab, await lab.once(_start), name)

    @property
    def dod(self) -> Manifest:
        return {"phase": PHASE, "criterion": self.name.upper().replace("-", "_")}

    @property
    def path(self) -> str:
        return CHECKS.path(self.lab.namespace, self.name)

    def manifest(self, *legs: str) -> Manifest:
        timeout = as_text(self.lab.timeout_seconds)
        spec = {
            "template": {"sandbox": self.repository.on("main"), "witnesses": [WITNESS], "timeout": timeout},
            "dod": self.dod,
            "trustedPaths": ["ci/test.sh", "ci/hook.sh"],
            "matrix": [{"name": leg, "env": [{"name": "LEG", "value": leg}]} for leg in legs or ["one"]],
        }
        return resource(WitnessCheck.kind, spec, name=self.name)

    async def create(self, *legs: str) -> "LabCheck":
        await self.lab.create(CHECKS, self.manifest(*legs))
        return self

    async def run(self, branch: str, leg: str = "one", **more: str) -> WitnessRunStatus:
        reference = {"name": self.name, "ref": branch, "leg": leg, **more}
        return await finish_manifest(self.lab, resource(WitnessRun.kind, {"check": reference}))

    async def gate(self, branch: str) -> Gate:
        checks = AsyncChecks(await self.lab.once(tenant))
        return await checks.gate(PHASE, self.dod["criterion"], commit=self.repository.commits[branch])


async def _start(lab: Lab) -> Repository:
    server = await start_server(lab, "git", git_server)
    reach = {"egress": [EgressRule(host=server.host, ports=[git_server.PORT])], "private_ranges": [server.address]}
    limits = (lab.sandbox_class.spec.limits or Limits()).model_copy(update=reach)
    class_name = await lab.copy_class("-git", limits=limits, warm_pools=None)
    return Repository(f"http://{server.host}:{git_server.PORT}/app.git", class_name, limits, server.greeting)
