"""Which CAs are kept, which can be brought, and which signs for a sandbox."""

import asyncio
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from witnessbox.gateway.credentials import rotation
from witnessbox.gateway.credentials.authority import Authority, new_authority
from witnessbox.gateway.credentials.keychain import Keychain

NOW = datetime.now(UTC)
KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


def day(number):
    return NOW + timedelta(days=number)


def test_its_own_is_replaced_after_90_days_and_kept_for_30_more():
    entries, counts, names = {}, [], []
    for number in (0, 89, 91, 120, 122):
        entries, current = rotation.with_own(entries, day(number), must_rotate=False)
        counts.append(len(entries))
        names.append(current)
    assert (counts, [names.index(each) for each in names]) == ([1, 1, 2, 2, 1], [0, 0, 2, 2, 2])


def test_a_rotation_on_request_takes_effect_though_the_clock_is_behind():
    entries, first = rotation.with_own({"stray": b""}, NOW, must_rotate=False)
    entries, second = rotation.with_own(entries, day(-1), must_rotate=True)
    assert (list(entries), rotation.with_own(entries, NOW, must_rotate=False)) == ([first, second], (entries, second))


def test_gateways_with_different_settings_do_not_undo_each_other():
    entries, own = rotation.with_own({}, NOW, must_rotate=False)
    entries, old = rotation.with_brought(entries, b"old", NOW)
    entries, new = rotation.with_brought(entries, b"new", NOW)

    assert rotation.with_own(entries, NOW, must_rotate=False) == (entries, own)
    assert rotation.with_brought(entries, b"old", NOW) == (entries, old)
    assert rotation.with_brought(entries, None, day(99)) == (entries, new)
    assert rotation.with_brought(entries, b"new", day(31)) == ({new: b"new"}, new)
    assert rotation.with_brought({}, None, NOW) == ({}, None)


def test_going_back_to_an_earlier_ca_counts_as_a_rotation():
    entries = {}
    for number, brought in [(0, b"a"), (10, b"b"), (11, b"a"), (101, b"c")]:
        entries, _ = rotation.with_brought(entries, brought, day(number))
    assert list(entries.values()) == [b"a", b"c"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    signed, usage = "-CA root.crt -CAkey root.key", "-addext keyUsage=critical,keyCertSign"
    for name, options in {
        "root": usage,
        "middle": f"{signed} {usage}",
        "leaf": "-addext basicConstraints=CA:FALSE",
    }.items():
        command = f"openssl req -x509 {KEY} -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return lambda names: b"".join((folder / each).read_bytes() for each in names.split())


@pytest.mark.parametrize("host", ["api.example.org", "192.0.2.1", f"{'a' * 60}.{'b' * 60}.example.org"])
def test_an_intermediate_with_its_chain_signs_what_its_root_verifies(files, host):
    authority = Authority.parse(files("middle.key middle.crt root.crt root.crt").replace(b"\n", b"\r\n"))
    leaf, *chain = x509.load_pem_x509_certificates(authority.issue(host, now := datetime.now(UTC)))
    (name,) = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    trusted = Store([x509.load_pem_x509_certificate(authority.root.encode())])

    assert len(PolicyBuilder().store(trusted).time(now).build_server_verifier(name).verify(leaf, chain)) == 3
    assert str(name.value) == host


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        ("root.crt", "needs an unencrypted private key"),
        ("leaf.key root.crt", "belong to its first certificate"),
        ("leaf.key leaf.crt", "not a CA's"),
        ("middle.key middle.crt", "end in a self-signed certificate"),
    ],
)
def test_what_cannot_be_a_ca_is_refused_with_the_cause(files, names, problem):
    with pytest.raises(ValueError, match=problem):
        Authority.parse(files(names))


def test_a_sandbox_keeps_its_ca_while_the_gateway_has_it():
    keychain, (old, new) = Keychain(), (Authority.parse(new_authority(day(-each))) for each in (2, 1))
    assert keychain.server_context("example.org", "") is None
    keychain.set_authorities([old, new])
    by_old, by_new, by_unknown = (keychain.server_context("example.org", each) for each in (old.root, new.root, "gone"))
    assert by_old is not by_new is by_unknown


def test_the_offer_lists_the_usable_values_and_wakes_who_waits():
    async def main():
        keychain = Keychain()
        waiting = asyncio.create_task(keychain.next_offer(keychain.offer, 60))
        await asyncio.sleep(0)
        stored = {"s/good": b"long-enough\n", "s/short": b"short", "s/lines": b"long-enough\r\nHost: example.org"}
        assert keychain.set_values(stored) == ["s/lines", "s/short"]
        assert (await waiting).sources == ["s/good"]

    asyncio.run(main())
