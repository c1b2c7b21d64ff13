"""What a tenant can ask of a sandbox, whether through a Sandbox or a WitnessRun."""

from typing import Annotated

from pydantic import ConfigDict, Field, StringConstraints

from witnessbox.api.base import (
    ROUNDED,
    Command,
    Duration,
    Model,
    ObjectName,
    Path,
    Quantity,
    exactly_one_of,
    keyed_by,
    rules,
    rules_for_new_values,
)
from witnessbox.api.patterns import BRANCH, GIT_REF, GIT_REF_OR_GLOB, IMAGE, KEY, METHOD, OBJECT_NAME, VARIABLE, WORDS

Image = Annotated[str, StringConstraints(max_length=512, pattern=IMAGE)]
GitRef = Annotated[str, StringConstraints(max_length=253, pattern=GIT_REF)]
FurtherRef = Annotated[str, StringConstraints(max_length=253, pattern=GIT_REF_OR_GLOB)]
Port = Annotated[int, Field(ge=1, le=65535), ROUNDED]

Method = Annotated[str, StringConstraints(max_length=32, pattern=METHOD)]
PathPattern = Annotated[str, StringConstraints(min_length=1, max_length=256)]
CredentialName = Annotated[str, StringConstraints(max_length=63, pattern=OBJECT_NAME)]
CredentialNames = Annotated[list[CredentialName], Field(max_length=16)]

DEFAULT_PORTS = [80, 443]
GIT_URL = r"^https?://[^/@*]+(/[!-~]*)?$"
GIT_URL_ADVICE = "write an http or https URL without a credential, such as https://example.org/team/app.git"
# Rules and not a pattern, so that users get a sentence, and so that the model reads a URL with a no-break space,
# which the CRD of version 0.1.0 admitted. Planning refuses such a URL.
_GIT_URL_RULES = rules_for_new_values(
    (
        r"!self.matches(r'[\t-\r\x85\p{Z}]')",
        "the URL has a space in it, perhaps an invisible one such as a no-break space; remove it, or write it as %20",
    ),
    (f"self.matches(r'{GIT_URL}')", GIT_URL_ADVICE),
)


class EgressRule(Model):
    host: str = Field(min_length=1, max_length=253)
    """A host name, an IP address, *.example.org for every name below example.org, or * for every name. Give no scheme,
    port or path."""
    ports: list[Port] | None = Field(None, min_length=1, max_length=16)
    """TCP ports. Default: 80 and 443."""
    methods: list[Method] | None = Field(None, min_length=1, max_length=8)
    """The HTTP methods that are allowed, such as GET and HEAD. With methods or paths, the gateway decrypts the
    connection, and passes nothing but HTTP. Default: any."""
    paths: list[PathPattern] | None = Field(None, min_length=1, max_length=16)
    """The paths that are allowed, without a query or escapes, such as /repos/*/pulls or /v1/*. A * stands for one whole
    segment or, at the end, for all the rest. Default: any."""


Egress = Annotated[list[EgressRule], Field(max_length=64)]
LeadingWords = Annotated[str, StringConstraints(max_length=256, pattern=WORDS)]
AllowedCommands = Annotated[list[LeadingWords], Field(max_length=64)]


class KeyReference(Model):
    name: ObjectName
    """Name of the object, in the resource's namespace."""
    key: str = Field(max_length=253, pattern=KEY)
    """The key whose value the variable gets."""
    optional: bool | None = None
    """If true, a missing object or key leaves the variable unset. Default: false, so the sandbox waits for it."""


class EnvSource(Model):
    model_config = ConfigDict(json_schema_extra=rules(exactly_one_of("secretKeyRef", "configMapKeyRef")))

    secret_key_ref: KeyReference | None = None
    """A key of a Secret, whose name the class must allow."""
    config_map_key_ref: KeyReference | None = None
    """A key of a ConfigMap."""


class PlainEnvVar(Model):
    name: str = Field(max_length=253, pattern=VARIABLE)
    """The variable's name: a letter or underscore, and then also digits, dots and hyphens. Unique in the list."""
    value: str | None = Field(None, max_length=100_000)
    """The variable's value, taken literally: $(OTHER) is not expanded. Default: empty."""


class EnvVar(PlainEnvVar):
    model_config = ConfigDict(
        json_schema_extra=rules(("!(has(self.value) && has(self.valueFrom))", "set value or valueFrom, not both"))
    )

    value_from: EnvSource | None = None
    """A Secret or ConfigMap to take the value from, in place of `value`. Set exactly one of its fields. It is read
    once, when user code starts."""


class Resources(Model):
    cpu: Quantity | None = None
    """Processor cores, at least 10m. Built-in default: 1."""
    memory: Quantity | None = None
    """Memory, at least 32Mi. The supervisor and the files in folders that are held in memory count towards it.
    Built-in default: 512Mi."""
    pids: Annotated[int, Field(ge=8, le=1_000_000), ROUNDED] | None = None
    """Processes and threads at once, of which Witnessbox takes up to four. Built-in default: 256."""
    tmp_size: Quantity | None = None
    """Holds /tmp, /var/tmp and /dev/shm in memory, and gives each this size, at least 1Mi. Built-in default: /tmp and
    /var/tmp are on disk and count towards scratchSize, and /dev/shm has 64Mi."""
    scratch_size: Quantity | None = None
    """Disk space that user code may fill in all its folders together, at least 1Mi. The workspace may take as much
    again, and so may the copies of writableImagePaths. Built-in default: 1Gi."""


class ConfigMapSource(Model):
    name: ObjectName
    """Name of the ConfigMap, in the resource's namespace."""


class ClaimSource(Model):
    claim_name: ObjectName
    """Name of the PersistentVolumeClaim, in the resource's namespace. The class must allow it, and its files must be
    readable by all users."""


class GitSource(Model):
    url: str = Field(max_length=1024, json_schema_extra=_GIT_URL_RULES)
    """An http or https URL without a credential, such as https://example.org/team/app.git. The class's limits.egress
    must allow its host. Only the sidecar gets access to that host, and not user code. With a Secret, no redirect is
    followed, but if the server redirects, the URL is tried again with .git added."""
    ref: GitRef | None = None
    """A branch, a tag or a full commit id. Default: HEAD."""
    depth: Annotated[int, Field(ge=0, le=1_000_000), ROUNDED] | None = None
    """How many commits of history to fetch for each ref, or 0 for all. Default: 1."""
    tags: bool | None = None
    """Fetches all tags too. `git describe` also needs a depth that reaches one. Default: false."""
    refs: list[FurtherRef] | None = Field(None, max_length=16)
    """Further refs to fetch. A branch such as main or release/* becomes origin/NAME. Write any other ref in full, as in
    refs/tags/v1. Default: none."""
    submodules: bool | None = None
    """Fetches the submodules, recursively. Those on the host of `url` get its Secret. Any other host must be in the
    sandbox's egress. Default: false."""
    secret_name: ObjectName | None = None
    """A Secret with the keys username and password, or token, which user code never sees. The class must allow it."""
    push_branch: str | None = Field(None, max_length=200, pattern=BRANCH)
    """The branch that a Sandbox's approved changes are pushed to, one commit each. It must be new, or point at `ref`.
    Unset: nothing is pushed."""


class UploadSource(Model):
    pass


SOURCES = ("files", "configMap", "persistentVolumeClaim", "git", "upload")
_HAS_ONE_SOURCE, _ONE_SOURCE = exactly_one_of(*SOURCES)
_HAS_NO_SOURCE = " && ".join(f"!has(self.{field})" for field in SOURCES)
# Checks for `rules`, on an object that has a workspace. The second is for one that can also have fromSnapshot.
NEEDS_SOURCE = (
    f"!has(self.workspace) || !({_HAS_NO_SOURCE.replace('self', 'self.workspace')})",
    f"in workspace, {_ONE_SOURCE}",
)
NEEDS_SOURCE_OR_SNAPSHOT = f"has(self.fromSnapshot) || {NEEDS_SOURCE[0]}", NEEDS_SOURCE[1]


class Workspace(Model):
    model_config = ConfigDict(json_schema_extra=rules((f"({_HAS_NO_SOURCE}) || {_HAS_ONE_SOURCE}", _ONE_SOURCE)))

    files: dict[str, Annotated[str, StringConstraints(max_length=2**19)]] | None = Field(None, max_length=1000)
    """The text of each file, by its path relative to /work. A file that begins with #! is executable."""
    config_map: ConfigMapSource | None = None
    """One file for each key of a ConfigMap."""
    persistent_volume_claim: ClaimSource | None = None
    """A copy of the contents of a PersistentVolumeClaim. User code has no access to the volume itself."""
    git: GitSource | None = None
    """One commit of a repository."""
    upload: UploadSource | None = None
    """Set to {} to wait for the folder that the command line or the SDK sends."""
    writable_paths: list[Path] | None = Field(None, max_length=32)
    """Folders of the copy that user code may change, relative to /work, or "." for all. Missing folders are created.
    Default: none."""

    @property
    def source(self) -> str | None:
        """The field that names the source. Beside fromSnapshot there may be none."""
        return next((field for field in SOURCES if field in self.to_json()), None)


class Volume(Model):
    mount_path: Path
    """Absolute path of the mount, such as /data. It cannot overlap a system folder, a folder of the sandbox such as
    /work, or another mount."""
    persistent_volume_claim: ClaimSource
    """The PersistentVolumeClaim to mount."""


class SandboxContents(Model):
    """The fields that a Sandbox, a WitnessRun's sandbox and a class's defaults have in common."""

    image: Image | None = None
    """Any Linux image that the class allows. Its entry point and user are ignored. Built-in default: the runner image,
    with Python, Node.js, git and the usual tools."""
    writable_image_paths: list[Path] | None = Field(None, max_length=16)
    """Folders of the image, such as /app, that user code may change. Each is replaced by a private copy at the same
    path, and a missing one is created. A Sandbox's diff covers them. Built-in default: none."""
    working_dir: Path | None = None
    """The folder in which commands start: absolute, or relative to the default. Built-in default: /work with a
    workspace, and otherwise /scratch."""
    env: list[EnvVar] | None = Field(None, max_length=256, json_schema_extra=keyed_by("name"))
    """Environment variables for user code. They override a capsule's, and the supervisor does not get them."""
    resources: Resources | None = None
    """Limits on what user code can consume. The class gives defaults and ceilings for them."""
    workspace: Workspace | None = None
    """Files that are copied to /work, read-only, where user code starts. Set exactly one of files, configMap,
    persistentVolumeClaim, git and upload. Without a workspace, user code starts in /scratch."""
    volumes: list[Volume] | None = Field(None, max_length=16, json_schema_extra=keyed_by("mountPath"))
    """PersistentVolumeClaims that are mounted read-only, and not copied. Built-in default: none."""
    egress: Egress | None = None
    """The hosts that user code may reach, through the gateway. Built-in default: none."""
    credentials: CredentialNames | None = None
    """Credentials of the class. User code finds a placeholder in each one's variable, and may reach its hosts, where
    the gateway puts the real value in. Built-in default: none."""
    allowed_commands: AllowedCommands | None = None
    """The commands that may start, each given by its leading words, such as git or python3 -m pytest. It applies to
    witnesses and setup steps too. Built-in default: anything in the image."""


class ClassChoice(Model):
    sandbox_class_name: ObjectName | None = None
    """The SandboxClass that gives defaults and limits. Default: default."""


class SnapshotChoice(Model):
    from_snapshot: ObjectName | None = None
    """A SandboxSnapshot of the namespace, whose files it starts with. That gives the workspace and, where they are
    unset, the image, workingDir and the writable folders. It never gives egress, commands or credentials."""


class Lifetime(Model):
    command: Command | None = None
    """Program and arguments, run without a shell. The sandbox ends when the program exits. Without a command, the
    sandbox waits for commands from clients."""
    ttl: Duration | None = None
    """How long after its creation the sandbox expires. It can be changed while the sandbox lives. Built-in default:
    1h."""
