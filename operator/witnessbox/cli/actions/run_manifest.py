"""Turns the arguments of `witnessbox run` into a WitnessRun. Flags override what a file says."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from witnessbox import InputRefused, read_manifest
from witnessbox.api.copies import as_new
from witnessbox.api.names import API_VERSION
from witnessbox.api.short_forms import egress_rule, git_source
from witnessbox.api.witness_run import WitnessRun
from witnessbox.cli.actions.sandbox_flags import env_entries, resources

Manifest = dict[str, Any]

TTL_AFTER_FINISHED = "1h"
_DEFAULT_ARTIFACT = "/scratch/out"


@dataclass
class RunArguments:
    capsules: Path | None = None
    capsule_ids: list[str] = field(default_factory=list)
    capsule_files: list[str] = field(default_factory=list)
    witness_names: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)
    report: str | None = None
    env: list[str] = field(default_factory=list)
    env_secrets: list[str] = field(default_factory=list)
    file: Path | None = None
    upload: Path | None = None
    no_workspace: bool = False
    from_snapshot: str | None = None
    writable: list[str] = field(default_factory=list)
    image: str | None = None
    writable_image: list[str] = field(default_factory=list)
    workdir: str | None = None
    class_name: str | None = None
    memory: str | None = None
    cpu: str | None = None
    disk: str | None = None
    tmp: str | None = None
    timeout: str | None = None
    keep: bool = False
    allow: list[str] = field(default_factory=list)
    credentials: list[str] = field(default_factory=list)
    allowed_commands: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    setup_allow: list[str] = field(default_factory=list)
    setup_credentials: list[str] = field(default_factory=list)
    setup_cache: list[str] = field(default_factory=list)
    git: str | None = None
    git_secret: str | None = None
    git_history: Manifest = field(default_factory=dict)  # Further fields of workspace.git.
    dod: str | None = None
    subject: str | None = None
    owner: str | None = None
    replay_class: str | None = None
    replay_by: str | None = None
    artifact_paths: list[str] = field(default_factory=list)
    fetches_artifacts: bool = False
    dry_run: bool = False
    base: Manifest | None = None  # A manifest to start from instead of `file`, for a rerun or a replay.


def build_run(arguments: RunArguments) -> tuple[Manifest, Path | None]:
    """Returns the resource, and the folder to upload into it."""
    if not (arguments.capsules or arguments.command or arguments.file or arguments.base):
        raise InputRefused("There is nothing to run. Give a capsule folder or file, -f RUN.yaml, or -- COMMAND.")
    manifest: Manifest = arguments.base or {"apiVersion": API_VERSION, "kind": WitnessRun.kind}
    if arguments.file:
        manifest = read_manifest(arguments.file, WitnessRun.kind)
        if _section(manifest, "metadata", dict).keys() & {"uid", "resourceVersion"}:  # From `kubectl get`.
            manifest = as_new(manifest)
    metadata, spec = _section(manifest, "metadata", dict), _section(manifest, "spec", dict)
    _section(metadata, "annotations", dict)
    if not metadata.get("name"):
        metadata.setdefault("generateName", "run-")

    sandbox = _section(spec, "sandbox", dict)
    _put(sandbox, image=arguments.image, workingDir=arguments.workdir, sandboxClassName=arguments.class_name)
    _put(sandbox, fromSnapshot=arguments.from_snapshot)
    if arguments.writable_image:
        _section(sandbox, "writableImagePaths", list).extend(arguments.writable_image)
    _put(spec, timeout=arguments.timeout)
    if limits := resources(arguments.memory, arguments.cpu, arguments.disk, arguments.tmp):
        _section(sandbox, "resources", dict).update(limits)
    if entries := env_entries(arguments.env, arguments.env_secrets):
        _add_env(sandbox, entries)
    if arguments.allowed_commands:
        _section(sandbox, "allowedCommands", list).extend(arguments.allowed_commands)
    _set_egress_and_setup(spec, arguments)
    _set_dod(spec, arguments)
    folder = _set_workspace(sandbox, arguments)
    _set_capsules(spec, arguments, folder)
    if arguments.command:
        name = os.path.basename(arguments.command[0])[:128] or "command"
        _section(spec, "witnesses", list).append(witness := {"name": name, "command": arguments.command})
        _put(witness, junit=_pytest_report(arguments.command) if arguments.report is None else arguments.report)
    elif arguments.report is not None:
        raise InputRefused("--report names the JUnit report of -- COMMAND. Add one, or set `junit` on the witness.")
    _set_evidence(spec, arguments)
    if "check" in spec and not sandbox:
        del spec["sandbox"]
    if arguments.keep:
        spec.pop("ttlAfterFinished", None)
    else:
        spec.setdefault("ttlAfterFinished", TTL_AFTER_FINISHED)
    return manifest, folder


def _add_env(sandbox: Manifest, entries: list[Manifest]) -> None:
    names = [entry["name"] for entry in entries]
    kept = [
        each for each in _section(sandbox, "env", list) if not (isinstance(each, dict) and each.get("name") in names)
    ]
    sandbox["env"] = [*kept, *entries]


def _set_workspace(sandbox: Manifest, arguments: RunArguments) -> Path | None:
    if arguments.git_secret is not None and arguments.git is None:
        raise InputRefused("--git-secret is the credential for --git URL. Add that, or drop it.")
    if arguments.git_history and arguments.git is None:
        raise InputRefused("The --git-* options go with --git URL. Add that, or drop them.")
    if "fromSnapshot" in sandbox:
        if arguments.upload or arguments.no_workspace or arguments.git is not None:
            raise InputRefused("The snapshot gives the workspace. Drop --git, --upload and --no-workspace.")
        if arguments.writable:
            _section(_section(sandbox, "workspace", dict), "writablePaths", list).extend(arguments.writable)
        return None
    if arguments.git is not None:
        if arguments.upload or arguments.no_workspace:
            raise InputRefused("--git, --upload and --no-workspace each choose the workspace. Keep one.")
        _put(source := _replace_source(sandbox, "git"), **git_source(arguments.git), secretName=arguments.git_secret)
        source.update(arguments.git_history)
    elif arguments.no_workspace:
        if arguments.upload or arguments.writable or arguments.capsules:
            raise InputRefused("--no-workspace leaves no place for capsules, --upload or --writable. Drop one.")
        sandbox.pop("workspace", None)
        return None
    # With a manifest, the current folder is not uploaded by default: the manifest or a flag must ask for that.
    elif (
        arguments.upload
        or not (arguments.file or arguments.base)
        or (arguments.capsules and not sandbox.get("workspace"))
    ):
        _replace_source(sandbox, "upload")
    if not sandbox.get("workspace"):
        if arguments.writable:
            raise InputRefused(f"--writable needs a workspace, and {arguments.file} has none. Add --upload DIR.")
        return None
    workspace = _section(sandbox, "workspace", dict)
    if arguments.writable:
        _section(workspace, "writablePaths", list).extend(arguments.writable)
    return (arguments.upload or Path()) if "upload" in workspace else None


def _replace_source(sandbox: Manifest, source: str) -> Any:
    writable = _section(sandbox, "workspace", dict).get("writablePaths")
    sandbox["workspace"] = {source: {}, **({"writablePaths": writable} if writable else {})}
    return sandbox["workspace"][source]


def _set_egress_and_setup(spec: Manifest, arguments: RunArguments) -> None:
    if arguments.allow:
        _section(spec["sandbox"], "egress", list).extend(_hosts(arguments.allow))
    if arguments.credentials:
        _section(spec["sandbox"], "credentials", list).extend(arguments.credentials)
    if arguments.setup_credentials and not arguments.setup:
        raise InputRefused("--setup-credential is for --setup COMMAND. Add one, or use --credential.")
    if arguments.setup_allow and not arguments.setup:
        raise InputRefused("--setup-allow opens a host for --setup COMMAND. Add one, or use --allow.")
    if arguments.setup_cache and not arguments.setup:
        raise InputRefused("--setup-cache names the files that --setup COMMAND depends on. Add one, or drop it.")
    for command in arguments.setup:
        _section(spec, "setup", list).append(step := {"command": ["sh", "-c", command]})
        cache = {"files": arguments.setup_cache} if arguments.setup_cache else None
        _put(step, egress=_hosts(arguments.setup_allow), credentials=arguments.setup_credentials, cache=cache)


def _hosts(texts: list[str]) -> list[Manifest]:
    try:
        return [egress_rule(text) for text in texts]
    except ValueError as error:
        raise InputRefused(str(error)) from None


def _pytest_report(command: list[str]) -> str | None:
    for word, following in zip(command, [*command[1:], None], strict=True):
        flag, has_value, value = word.partition("=")
        if flag in ("--junitxml", "--junit-xml"):
            return value if has_value else following
    return None


def _set_evidence(spec: Manifest, arguments: RunArguments) -> None:
    terms = {
        "owner": arguments.owner,
        "replaySandboxClassName": arguments.replay_class,
        "replayBy": arguments.replay_by,
    }
    if any(value is not None for value in terms.values()):
        _put(_section(spec, "deferral", dict), **terms)
    if arguments.artifact_paths or (arguments.fetches_artifacts and not (spec.get("artifacts") or spec.get("check"))):
        _section(_section(spec, "artifacts", dict), "paths", list).extend(
            arguments.artifact_paths or [_DEFAULT_ARTIFACT]
        )
    if arguments.dry_run:
        spec["dryRun"] = True


def _set_dod(spec: Manifest, arguments: RunArguments) -> None:
    if arguments.dod is not None:
        phase, slash, criterion = arguments.dod.upper().partition("/")
        if not slash:
            raise InputRefused(f"--dod {arguments.dod}: write PHASE/CRITERION, such as P3/NO_SECRETS.")
        _put(_section(spec, "dod", dict), phase=phase, criterion=criterion)
    if arguments.subject is not None:
        if not spec.get("dod"):
            raise InputRefused("--subject says what a DoD result is about. Add --dod PHASE/CRITERION.")
        _section(spec, "dod", dict)["subject"] = arguments.subject


def _set_capsules(spec: Manifest, arguments: RunArguments, folder: Path | None) -> None:
    if arguments.capsules:
        path = _inside(arguments.capsules, folder) if folder else arguments.capsules.as_posix()
        _section(spec, "capsules", dict)["path"] = path
    if arguments.capsule_ids or arguments.capsule_files or arguments.witness_names:
        if not spec.get("capsules"):
            raise InputRefused("--capsule, --capsule-file and --witness choose among capsules. Name their folder too.")
        patterns = [_pattern_inside(each, folder) if folder else each for each in arguments.capsule_files]
        capsules = _section(spec, "capsules", dict)
        _put(capsules, ids=arguments.capsule_ids, files=patterns, witnessNames=arguments.witness_names)


def _inside(path: Path, folder: Path) -> str:
    """Returns the path within the workspace. It may be given relative to the current or the uploaded folder."""
    existing = [candidate.resolve() for candidate in (path, folder / path) if candidate.exists()]
    if not existing:
        raise InputRefused(f"{path} does not exist. Give a capsule file, or a folder of them.")
    for candidate in existing:
        if candidate.is_relative_to(folder.resolve()):
            return candidate.relative_to(folder.resolve()).as_posix()
    raise InputRefused(
        f"{path} is outside the uploaded folder {folder.resolve()}. Use --upload with one that holds it."
    )


def _pattern_inside(pattern: str, folder: Path) -> str:
    whole = Path(pattern).resolve()
    is_from_here = "/" in pattern and whole.is_relative_to(folder.resolve())
    return whole.relative_to(folder.resolve()).as_posix() if is_from_here else pattern


def _section(parent: Manifest, key: str, kind: type) -> Any:
    """Returns `parent[key]`, after creating it as an empty dict or list if it is missing."""
    if parent.get(key) is None:
        parent[key] = kind()
    if not isinstance(parent[key], kind):
        raise InputRefused(f"In the file, `{key}` must be a {'list' if kind is list else 'mapping'}.")
    return parent[key]


def _put(section: Manifest, **values: object) -> None:
    """Sets the values that were given. An empty string is kept and refused later: it is usually an unset variable."""
    section.update({key: value for key, value in values.items() if value not in (None, [])})
