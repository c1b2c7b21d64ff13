"""Parses one capsule file into witnesses.

Only `id` and `witnesses` are used. The parser works on YAML nodes, so that it builds no Python objects for the rest of
the file, and so that each error has a line number.
"""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import yaml
from yaml.constructor import SafeConstructor

from witnessbox.wire.messages.core import Cause, Failed
from witnessbox.wire.messages.evidence import Requires
from witnessbox.wire.messages.job import Witness
from witnessbox.wire.shared.yaml_limits import MAX_YAML_BYTES, YamlTooLarge, check_expansion, syntax_advice

MAX_NAME_LENGTH = 128
_DEFAULT_TIMEOUT_MS = 5000
_MAX_TIMEOUT_MS = 10**10
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_TYPED = tuple(f"tag:yaml.org,2002:{kind}" for kind in ("bool", "int", "float"))


def resolve(root: str, relative: str) -> str | None:
    """Return the real path, with all links resolved, or None if it does not exist."""
    path = os.path.join(root, relative)
    # Ask the kernel first, with exists(). On its own, realpath returns a half-resolved path for a loop of links, and
    # overflows the stack on a long chain of them.
    return os.path.realpath(path) if os.path.exists(path) else None


def read_workspace_file(root: str, relative: str) -> bytes:
    """Read a file that must be inside the workspace.

    The text of a ValueError is the rest of a sentence that starts with the file's name.
    """
    path = resolve(root, relative)
    if path and os.path.commonpath([root, path]) != root:
        raise ValueError("leads out of the workspace. Put the file itself in the workspace")
    if not path or not os.path.isfile(path):
        raise ValueError("is not a file in the workspace. Check the path, and that no ignore file leaves it out")
    if os.path.getsize(path) > MAX_YAML_BYTES:
        raise ValueError(f"is larger than {MAX_YAML_BYTES:,} bytes. Split it")
    with open(path, "rb") as file:
        return file.read()


@dataclass
class CapsuleFile:
    """One capsule. `read` checks only its id, and its witnesses are parsed when `witnesses` is called."""

    root: str
    path: str
    id: str = ""
    _content: dict[str, yaml.Node] = field(default_factory=dict)

    @classmethod
    def read(cls, root: str, path: str) -> "CapsuleFile | None":
        """Read the capsule at `path` in the workspace `root`. Return None if the file is empty."""
        capsule = cls(root, path)
        document = capsule._compose()
        if document is None:
            return None
        fields = capsule._fields(document, "a capsule", unique=("id", "witnesses"))
        if "id" not in fields:
            capsule._refuse(document, "a capsule needs an `id`. Add one, or move the file out of the capsules")
        capsule.id = capsule._name(fields["id"], "id")
        capsule._content = fields
        return capsule

    def witnesses(self) -> Iterator[Witness]:
        for key, value in self._content.items():
            if _is_misspelling(key, "witnesses") and not isinstance(value, yaml.ScalarNode):
                self._refuse(value, f"what is under `{key}` would never run. Name that key `witnesses`")
        return map(self._witness, self._items(self._content.get("witnesses"), "witnesses"))

    def _compose(self) -> yaml.Node | None:
        """Parse the file into a tree of YAML nodes."""
        try:
            content = read_workspace_file(self.root, self.path)
        except (ValueError, OSError) as error:
            raise Failed(Cause.INVALID_CAPSULE, f"{self.path} {error}.") from error
        try:
            check_expansion(yaml.parse(content, _Loader))
            documents: list[yaml.Node] = [each for each in yaml.compose_all(content, _Loader) if not _is_null(each)]
        except YamlTooLarge as error:
            self._refuse_line(error.line, str(error))
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = " ".join(filter(None, (error.context, error.problem)))
            self._refuse_line(line, f"this is not valid YAML: {problem}{syntax_advice(content, line)}")
        except yaml.reader.ReaderError as error:
            self._refuse_line(content.count(b"\n", 0, error.position) + 1, f"{error.reason}. Save the file as UTF-8")
        except (ValueError, OverflowError) as error:
            raise Failed(
                Cause.INVALID_CAPSULE, f"{self.path} is not valid YAML: {error}. Check its escapes."
            ) from error
        if len(documents) > 1:
            self._refuse(documents[1], "this is a second document. Give each capsule a file of its own")
        return documents[0] if documents else None

    def _witness(self, node: yaml.Node) -> Witness:
        fields = self._fields(node, "a witness")
        text = {
            key: self._text(fields[key], key)
            for key in ("language", "code", "code_ref", "entrypoint", "stdin", "workdir", "junit")
            if key in fields
        }
        witness = Witness(
            name=self._name(fields["name"], "name") if "name" in fields else "unnamed",
            capsule=self.id,
            language=text.get("language", "").strip().lower(),
            code=text.get("code"),
            entrypoint=text.get("entrypoint"),
            args=[self._text(item, "each of args") for item in self._items(fields.get("args"), "args")],
            env=self._env(fields["env"]) if "env" in fields else {},
            stdin=text.get("stdin", ""),
            workdir=text.get("workdir", "."),
            timeout=self._timeout_ms(fields.get("timeout_ms")) / 1000,
            requires=self._requires(fields["requires"]) if "requires" in fields else None,
            junit=text.get("junit") or None,
            wishes=_describe_requested_access(
                {key: value.value for key, value in fields.items() if isinstance(value.value, str)}
            ),
        )
        if "code_ref" in text and not witness.code:
            try:
                witness.code = read_workspace_file(self.root, text["code_ref"]).decode()
            except UnicodeDecodeError:
                witness.defect = f"Its code_ref {text['code_ref']!r:.100} is not UTF-8 text. Save it as UTF-8."
            except (ValueError, OSError) as error:
                witness.defect = f"Its code_ref {text['code_ref']!r:.100} {error}."
        return witness

    def _requires(self, node: yaml.Node) -> Requires:
        fields, known = self._fields(node, "requires"), vars(Requires())
        for key in fields.keys() - known:
            self._refuse(fields[key], f"`requires` has no {key!r:.40}. Use {', '.join(known)}")
        lists = {key: self._items(value, f"requires.{key}") for key, value in fields.items()}
        return Requires(**{key: [self._name(item, f"each of {key}") for item in items] for key, items in lists.items()})

    def _env(self, node: yaml.Node) -> dict[str, str]:
        env = {}
        for key, value in self._pairs(node, "env"):
            name = self._text(key, "a name in env")
            if not name or "=" in name:
                self._refuse(key, f"{name!r:.40} cannot name a variable")
            text = self._text(value, f"env {name:.40}")
            # Write booleans and numbers as Python does (True, 0.5), because existing capsules expect that.
            env[name] = str(self._scalar(value)) if value.tag in _TYPED else text
        return env

    def _timeout_ms(self, node: yaml.Node | None) -> float:
        if node is None:
            return _DEFAULT_TIMEOUT_MS
        try:
            milliseconds = float(self._text(node, "timeout_ms"))
        except ValueError:
            milliseconds = 0
        if not 0 < milliseconds <= _MAX_TIMEOUT_MS:
            self._refuse(node, "timeout_ms must be a positive number of milliseconds, such as 5000")
        return milliseconds

    def _fields(self, node: yaml.Node, what: str, unique: tuple[str, ...] | None = None) -> dict[str, yaml.Node]:
        """Return the non-null values of a mapping, by lower-case key.

        A repeated key is refused, because it would silently drop a check. `unique` limits that rule to some keys.
        """
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            name = key.value.strip().lower() if isinstance(key.value, str) and key.tag != _MERGE else None
            if name and name in seen and (unique is None or name in unique):
                self._refuse(key, f"`{name:.40}` is given twice. Keep one")
            seen.add(name)
        pairs = self._pairs(node, what)
        fields = {key.value.strip().lower(): value for key, value in pairs if isinstance(key.value, str)}
        return {key: value for key, value in fields.items() if not _is_null(value)}

    def _pairs(self, node: yaml.Node, what: str) -> list[tuple[yaml.Node, yaml.Node]]:
        """Return the pairs of a mapping, with merge keys (`<<`) expanded. A later pair overrides an earlier one."""
        if not isinstance(node, yaml.MappingNode):
            self._refuse(node, f"{what} must be a mapping of keys to values")
        merged: list[tuple[yaml.Node, yaml.Node]] = []
        for key, value in node.value:
            if key.tag == _MERGE:
                for source in reversed(value.value if isinstance(value, yaml.SequenceNode) else [value]):
                    merged += self._pairs(source, "what `<<` merges")
        return merged + [(key, value) for key, value in node.value if key.tag != _MERGE]

    def _items(self, node: yaml.Node | None, what: str) -> list[yaml.Node]:
        if node is not None and not isinstance(node, yaml.SequenceNode):
            self._refuse(node, f"{what} must be a list")
        return list(node.value) if node else []

    def _text(self, node: yaml.Node, what: str) -> str:
        if not isinstance(node, yaml.ScalarNode):
            self._refuse(node, f"{what} must be text, not a list or a mapping")
        return "" if node.tag == _NULL else str(node.value)

    def _name(self, node: yaml.Node, what: str) -> str:
        name = self._text(node, what)
        if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
            self._refuse(node, f"{what} must be one line of 1 to {MAX_NAME_LENGTH} printable characters")
        return name

    def _scalar(self, node: yaml.Node) -> Any:
        try:
            if len(node.value) > 100:
                return node.value  # Converting a huge number takes quadratic time.
            return SafeConstructor().construct_object(node)
        except (ValueError, KeyError, IndexError, yaml.YAMLError):
            self._refuse(node, "this value does not fit its tag. Put it in quotes")

    def _refuse(self, node: yaml.Node, problem: str) -> NoReturn:
        self._refuse_line(node.start_mark.line + 1, problem)

    def _refuse_line(self, line: int, problem: str) -> NoReturn:
        raise Failed(Cause.INVALID_CAPSULE, f"{self.path}, line {line}: {problem}.")


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.tag == _NULL


def _is_misspelling(key: str, word: str) -> bool:
    """Whether the key has the word's letters in any order, with at most three too many or too few."""
    written, wanted = Counter(key), Counter(word)
    return key != word and ((written - wanted) + (wanted - written)).total() <= 3


def _describe_requested_access(fields: dict[str, str]) -> str | None:
    """Return a hint about the access that a witness asks for, or None if it asks for none.

    A capsule cannot grant itself anything. If the witness fails, the hint tells the user how to grant that access.
    """
    wishes = []
    if fields.get("fs_mode", "ro").lower() not in ("ro", "none", "readonly", "read-only", "read_only"):
        wishes.append("to write files, which --writable PATH (workspace.writablePaths) grants")
    if fields.get("net", "false").lower() not in ("false", "no", "off", "none", "0"):
        wishes.append("the network, which --allow HOST (egress) grants")
    if (megabytes := fields.get("memory_mb", "")).isdecimal() and len(megabytes) < 10:
        wishes.append(f"{megabytes} MB, which --memory {megabytes}Mi (resources.memory) grants")
    return f"Its capsule asks for {'; '.join(wishes)}." if wishes else None
