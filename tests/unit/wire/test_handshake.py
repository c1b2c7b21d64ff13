import asyncio
from dataclasses import replace

import pytest

from witnessbox.wire.messages.core import Cause, Failure
from witnessbox.wire.messages.greeting import PROTOCOL_VERSION, Credentials, Hello, Role, Welcome
from witnessbox.wire.shared.pod_layout import Listener
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.codec import PREFIX, encode
from witnessbox.wire.transport.handshake import Authenticator, derive_key, dial, fingerprint

KEY = "the key"


def meet(listen, key=KEY, role=Role.OPERATOR, introduce_to=None):
    """One call over loopback. Returns what each side ended with: the caller's error, and the listener's result."""

    async def run():
        heard = asyncio.get_running_loop().create_future()

        async def attend(reader, writer):
            try:
                heard.set_result(await listen(Channel(reader, writer)))
            except ConnectionError as error:
                heard.set_result(str(error))
            writer.close()

        async with await asyncio.start_server(attend, "127.0.0.1", 0) as server:
            try:
                async with dial(*server.sockets[0].getsockname(), key, role, introduce_to=introduce_to):
                    return None, await heard
            except ConnectionError as error:
                return str(error), await heard

    return asyncio.run(run())


def tampering(keeper, change):
    """The keeper's side, with someone in between who sees and can change the credentials."""

    async def listen(channel):
        receive = channel.receive

        async def intercept(*arguments):
            return change(await receive(*arguments))

        channel.receive = intercept
        return await keeper.admit(channel)

    return listen


@pytest.fixture
def fresh():
    return Authenticator("pod-uid", fingerprint(KEY))


@pytest.fixture
def keeper(fresh):
    assert meet(fresh.admit, introduce_to="pod-uid") == (None, Role.OPERATOR)
    return fresh


@pytest.mark.parametrize("role", Role)
def test_after_first_contact_the_key_stays_off_the_wire(keeper, role):
    seen = []
    listen = tampering(keeper, lambda credentials: seen.append(credentials) or credentials)
    assert meet(listen, role=role, introduce_to="pod-uid") == (None, role)
    assert KEY.encode() not in encode(seen[0])


def test_a_wrong_key_is_not_adopted(fresh):
    assert meet(fresh.admit, "wrong", introduce_to="pod-uid")[1] == "the caller does not have the key"
    assert meet(fresh.admit, introduce_to="pod-uid") == (None, Role.OPERATOR)


@pytest.mark.parametrize("key", ["wrong", "", fingerprint(KEY)])
def test_a_wrong_key_is_turned_away(keeper, key):
    assert meet(keeper.admit, key) == ("the peer closed the connection", "the caller does not have the key")


@pytest.mark.parametrize("expected", ["another-uid", None])
def test_another_pod_at_the_address_is_sent_nothing(fresh, expected):
    assert meet(fresh.admit, introduce_to=expected) == (
        "another pod has this address",
        "the peer closed the connection",
    )


def test_a_listener_without_the_key_cannot_echo_the_callers_proof():
    async def impostor(channel):
        await channel.send(Hello(PROTOCOL_VERSION, "pod-uid", "nonce", has_key=True))
        credentials = await channel.receive(Credentials)
        await channel.send(Welcome(credentials.proof))
        return credentials.key

    assert meet(impostor, introduce_to="pod-uid") == ("the listener does not have the key", None)


def test_a_proof_cannot_be_replayed(keeper):
    seen = []
    replay_first = tampering(keeper, lambda credentials: seen.append(credentials) or seen[0])
    assert meet(replay_first) == (None, Role.OPERATOR)
    assert meet(replay_first)[1] == "the caller does not have the key"


def test_a_role_cannot_be_swapped(keeper):
    promote = tampering(keeper, lambda credentials: replace(credentials, role=Role.OPERATOR))
    assert meet(promote, role=Role.CLIENT)[1] == "the caller does not have the key"


@pytest.mark.parametrize(
    ("greeting", "error"),
    [
        (encode(Hello(99, "pod-uid", "nonce", True)), "the pod speaks protocol 99, and this server 1"),
        (encode(Welcome("")), "expected Hello, got Welcome"),
        (encode(Failure(Cause.TIMEOUT, "Forged.")), "expected Hello, got a failure or an unknown message"),
        (PREFIX.pack(2**31, 0), "a frame of 2147483648 bytes is over the limit of 1024"),
    ],
)
def test_a_strange_greeting_ends_the_call(greeting, error):
    assert meet(lambda channel: channel.send_frame(greeting))[0] == error


def test_each_listener_has_a_key_of_its_own():
    places = [(namespace, pod, listener) for namespace in "ab" for pod in "ab" for listener in Listener]
    assert len({derive_key(master, *place) for master in (b"1", b"2") for place in places}) == 16
