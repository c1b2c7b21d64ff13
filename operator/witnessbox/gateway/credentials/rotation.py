"""Decides which CAs the gateways keep in their Secret, and which of them new sandboxes trust.

A sandbox trusts the CA that it started with. So a CA stays for a while after it is replaced, and that goes for a copy
of one that an administrator has brought too. Each entry is named by the time at which it was added.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from witnessbox.gateway.credentials.authority import new_authority

Entries = Mapping[str, bytes]

REPLACE_AFTER, KEEP_REPLACED = timedelta(days=90), timedelta(days=30)

_SETTLE = timedelta(minutes=5)
_OWN, _BROUGHT = "own", "brought"
_NAME = re.compile(rf"([0-9]{{1,11}})-({_OWN}|{_BROUGHT})\.pem")


def with_own(entries: Entries, now: datetime, *, must_rotate: bool) -> tuple[Entries, str]:
    """Returns the entries that the Secret should have if the gateways make the CA, and the current one's name."""
    current = next((name for name in reversed(_in_order(entries)) if _OWN in name), None)
    if must_rotate or current is None or _added_at(current) + REPLACE_AFTER < now:
        entries = {**entries, (current := _new_name(entries, _OWN, now)): new_authority(now)}
    return _without_old(entries, current, now), current


def with_brought(entries: Entries, brought: bytes | None, now: datetime) -> tuple[Entries, str | None]:
    """Like `with_own`, for an administrator's CA. While that cannot be read, the last copy of it serves."""
    copies = [name for name in _in_order(entries) if _BROUGHT in name]
    if brought is None:
        return entries, copies[-1] if copies else None
    # Right after a rotation, an earlier CA means that this gateway lags. Later, the administrator has gone back to it.
    is_settled = bool(copies) and _added_at(copies[-1]) + _SETTLE < now
    same = [name for name in (copies[-1:] if is_settled else copies) if entries[name] == brought]
    current = same[-1] if same else _new_name(entries, _BROUGHT, now)
    return _without_old({**entries, current: brought}, current, now), current


def _without_old(entries: Entries, current: str, now: datetime) -> Entries:
    names = _in_order(entries)
    old = {name for name, successor in pairwise(names) if _added_at(successor) + KEEP_REPLACED < now}
    return {name: entries[name] for name in names if name == current or name not in old}


def _new_name(entries: Entries, kind: str, now: datetime) -> str:
    """It comes after all others, even if this gateway's clock is behind."""
    earliest = (_added_at(name) + timedelta(seconds=1) for name in _in_order(entries))
    return f"{max([now, *earliest]).timestamp():.0f}-{kind}.pem"


def _in_order(entries: Entries) -> list[str]:
    return sorted(filter(_NAME.fullmatch, entries), key=_added_at)


def _added_at(name: str) -> datetime:
    return datetime.fromtimestamp(int(name.partition("-")[0]), UTC)
