"""The keys of the objects in the store."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from witnessbox.policy.digests import sha256

FORMAT_VERSION = "v1"
INDEX = "index"
RECORDS = "records"
NAMES = "names"
TERMS = "terms"
EVENTS = "events"
OUTPUT = "output"
SNAPSHOTS = "snapshots"  # Manifests and packs, by digest.
CACHES = "caches"  # For each key of a setup step, the digest of its snapshot.
CHANGES = "changes"
TENANT_AREAS = (OUTPUT, SNAPSHOTS, CACHES, CHANGES)  # They share the namespace's quota. The rest is audit.
PRIVATE_AREAS = (SNAPSHOTS, CACHES)  # No client may read them.
LEDGER_TERM = "ledger"

SPACE = r"[a-z0-9][-a-z0-9]{0,62}_[-a-z0-9]{1,64}"
_PART = r"[a-z0-9][-a-z0-9.]{0,252}"
_KEY = re.compile(rf"{INDEX}|({RECORDS}|{NAMES}|{TERMS}|{EVENTS}|{'|'.join(TENANT_AREAS)})(/{_PART}){{0,3}}")
_DIGEST_IN_KEY = re.compile(rf"(?:(?:{EVENTS}|{OUTPUT}|{CHANGES})/.*-|{SNAPSHOTS}/)([0-9a-f]{{64}})")


@dataclass(frozen=True)
class Space:
    """The part of the store that belongs to one namespace. A namespace that is made again gets a new one."""

    namespace: str
    uid: str

    @classmethod
    def parse(cls, text: str) -> "Space":
        namespace, _, uid = text.partition("_")
        return cls(namespace, uid)

    def __str__(self) -> str:
        return f"{self.namespace}_{self.uid}"


def is_key(text: str) -> bool:
    """Whether the text is a key, or a folder of keys. No other text may reach the backend."""
    return bool(_KEY.fullmatch(text))


def area_of(key: str) -> str:
    return key.partition("/")[0]


def digest_in(key: str) -> str | None:
    """The SHA-256 of the content, for the objects that are addressed by it."""
    return match[1] if (match := _DIGEST_IN_KEY.fullmatch(key)) else None


def entry_key(number: int) -> str:
    return f"{RECORDS}/{number:012}"


def number_in(key: str) -> int:
    """The number of the archive entry that an entry's key, or a term's, stands for."""
    return int(key.rpartition("/")[2])


def name_key(record: str) -> str:
    """Holds the number of the record's entry. It is written last, so it also says that the entry is complete."""
    return f"{NAMES}/{record}"


def term_folder(term: str) -> str:
    """Holds an empty object for each entry that has this term, so that a search reads no other entry."""
    return f"{TERMS}/{sha256(term)[:32]}"


def term_key(term: str, number: int) -> str:
    return f"{term_folder(term)}/{number:012}"


def owner_term(name: str) -> str:
    return f"owner {name}"


def result_term(criterion: str, subject: str | None = None) -> str:
    return f"result {criterion}" if subject is None else f"result {criterion} about {subject}"


def terms_of(spec: Mapping[str, Any]) -> set[str]:
    """The terms by which a record can be found."""
    subjects = (None, spec.get("subject"))
    results = {result_term(criterion, subject) for criterion in spec.get("criteria", ()) for subject in subjects}
    ledger = {LEDGER_TERM} if spec.get("deferrals") or spec.get("replay") else set()
    return {owner_term(spec["owner"]["name"]), *results, *ledger}


def events_folder(record: str) -> str:
    return f"{EVENTS}/{record}"


def segment_key(record: str, previous: str | None, digest: str) -> str:
    return f"{events_folder(record)}/{previous or 'first'}-{digest}"


def chain_to(head: str, keys: Iterable[str]) -> list[str] | None:
    """The keys of the segments that lead to `head`, in order, or None if one is missing.

    A crash can leave segments that no record refers to. Following the links back from the head leaves those out.
    """
    by_digest = {digest_in(key): key for key in keys}
    chain: list[str] = []
    while head != "first":
        if (key := by_digest.pop(head, None)) is None:
            return None
        chain.append(key)
        head = key.rpartition("/")[2].partition("-")[0]
    return chain[::-1]


def log_stream(record: str, ordinal: int = 0) -> str:
    return f"{OUTPUT}/{record}/log" + (f"-{ordinal}" if ordinal else "")


def patch_stream(sandbox_uid: str, digest: str) -> str:
    return f"{CHANGES}/{sandbox_uid}/{digest}"


def snapshot_key(digest: str) -> str:
    return f"{SNAPSHOTS}/{digest}"


def cache_key(key: str) -> str:
    return f"{CACHES}/{key}"


def artifact_stream(record: str, index: int) -> str:
    return f"{OUTPUT}/{record}/artifact-{index}"


def chunk_key(stream: str, start: int, content: bytes) -> str:
    """The key begins with the chunk's end, so that the chunks that reach past an offset sort after `past`."""
    return f"{stream}/{start + len(content):014}-{start:014}-{sha256(content)}"


def past(stream: str, offset: int) -> str:
    return f"{stream}/{offset + 1:014}"


def chunks_from(offset: int, keys: Iterable[str]) -> Iterator[tuple[str, int, int]]:
    """Yields the key, the start and the end of the chunks that continue a stream at `offset`, up to its first hole.

    Chunks overlap if a write was repeated with more data. Their bytes are then the same where they overlap.
    """
    for key in sorted(keys):
        end, start = map(int, key.rpartition("/")[2].split("-")[:2])
        if start <= offset < end:
            yield key, start, end
            offset = end
