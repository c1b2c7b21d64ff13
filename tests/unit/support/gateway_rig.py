"""The real gateway on loopback. Only its resolver and its address rule are the test's."""

import asyncio
import base64
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import uvloop

from witnessbox.gateway.control import ControlServer
from witnessbox.gateway.credentials.keychain import Keychain
from witnessbox.gateway.egress.server import EgressProxy
from witnessbox.gateway.listeners import ListenSockets, listening
from witnessbox.gateway.sandbox_registry import SandboxRegistry
from witnessbox.gateway.settings import GatewaySettings
from witnessbox.policy.network.cluster_addresses import ClusterAddresses
from witnessbox.serving.keys import Keyring, Keys
from witnessbox.wire.messages.core import Message, Rule
from witnessbox.wire.messages.gateway import Collect, Grant, Release
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.transport.handshake import dial

KEYS = Keys(b"k" * 32)
SOURCE = "gateway/test/1"
HOST = "web.example.org"
GOOD, BAD = "127.0.0.1", "127.0.0.2"
TIMEOUT = 30


def until(probe):
    deadline = time.monotonic() + TIMEOUT
    while not (value := probe()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return value


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head


def read_all(connection):
    pieces = []
    with suppress(ConnectionResetError):
        while piece := connection.recv(2**20):
            pieces.append(piece)
    return b"".join(pieces)


def status(answer):
    return int(answer.split()[1])


def credential(user="a.sandbox", password=None):
    token = base64.b64encode(f"{user}:{password or KEYS.proxy_password(user)}".encode()).decode()
    return f"Proxy-Authorization: Basic {token}\r\n"


def certificate(folder, name):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate"
    names = ["-subj", "/CN=test", "-addext", f"subjectAltName={name}"]
    subprocess.run([*request.split(), *names], cwd=folder, check=True, capture_output=True)
    return folder / "certificate", folder / "key"


class Rig:
    """Tests play both the sandbox and the server, with blocking sockets."""

    def __init__(self, stack, **settings):
        self._stack = stack
        self.server = stack.enter_context(socket.create_server((GOOD, 0)))
        self.server.settimeout(TIMEOUT)
        self.port = self.server.getsockname()[1]
        self.lookups, self.answer, self.errors, self.granted = [], lambda name: [GOOD], [], set()
        datagrams = socket.socket(type=socket.SOCK_DGRAM)
        datagrams.bind((GOOD, 0))
        sockets = ListenSockets(*(socket.create_server((GOOD, 0)) for _ in range(3)), datagrams)
        self.addresses = {name: bound.getsockname() for name, bound in vars(sockets).items()}
        self._settings = GatewaySettings(namespace="system", pod_name="test", **settings)
        self._ready = threading.Event()
        self.thread = threading.Thread(target=uvloop.run, args=[self._serve(sockets)], daemon=True)
        self.thread.start()
        assert self._ready.wait(TIMEOUT)

    async def _serve(self, sockets):
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        self._loop.set_exception_handler(lambda _, context: self.errors.append(context))
        registry = self.registry = SandboxRegistry(SOURCE)
        self.keychain = Keychain()
        self.proxy = EgressProxy(
            self._settings,
            Keyring([KEYS]),
            self.keychain,
            registry,
            ClusterAddresses(),
            self._look_up,
            lambda address, *_: address == GOOD,
        )
        with suppress(asyncio.CancelledError):
            async with listening(
                sockets, registry, self.proxy, ControlServer(registry, Keyring([KEYS]), self.keychain)
            ):
                self._ready.set()
                await asyncio.Future()

    def _look_up(self, name):
        self.lookups.append(name)
        return self.answer(name)

    def in_loop(self, function):
        """Calls the function in the gateway's thread, and returns its result."""

        async def call():
            return function()

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result(TIMEOUT)

    def stop(self):
        self._loop.call_soon_threadsafe(self._task.cancel)

    def close(self):
        if self.thread.is_alive():
            for sandbox_id in self.granted:
                self.call(Release(sandbox_id))
            self.stop()
        self.thread.join(TIMEOUT)
        assert not self.errors, self.errors

    def tasks(self):
        return len(asyncio.all_tasks(self._loop))

    def dial(self, key=KEYS.control, role=Role.OPERATOR):
        return dial(*self.addresses["control"], key, role)

    def call(self, request, **caller):
        async def call():
            async with asyncio.timeout(TIMEOUT), self.dial(**caller) as channel:
                await channel.send(request)
                return await channel.receive(Message)

        return asyncio.run(call())

    def grant(self, *hosts, sandbox_id="a", namespace="team", **fields):
        self.granted.add(sandbox_id)
        rules = {"sandbox": [Rule(host, [self.port]) for host in hosts]}
        usual = {"source": SOURCE, "address": GOOD, "rules": rules, "private_ranges": [], "seconds_left": 600}
        return self.call(Grant(sandbox_id, namespace=namespace, name="box", **{**usual, **fields}))

    def events(self, sandbox_id="a"):
        return self.call(Collect(sandbox_id, {})).events

    def reasons(self, sandbox_id="a"):
        return [f"{event.action} {event.reason}" for event in self.events(sandbox_id)]

    def connect(self, listener="proxy", source=GOOD):
        return self._stack.enter_context(socket.create_connection(self.addresses[listener], TIMEOUT, (source, 0)))

    def keep(self, connection):
        return self._stack.enter_context(connection)

    def accept(self):
        connection = self._stack.enter_context(self.server.accept()[0])
        connection.settimeout(TIMEOUT)
        return connection

    def send(self, line, fields="", body=b"", login=None):
        client = self.connect()
        client.sendall(f"{line} HTTP/1.1\r\n{credential() if login is None else login}{fields}\r\n".encode() + body)
        return client

    def ask(self, *request, **options):
        with self.send(*request, **options) as client:
            return read_all(client)

    def tunnel(self, host=HOST, **options):
        client = self.send(f"CONNECT {host}:{self.port}", **options)
        assert status(read_head(client)) == 200
        return client, self.accept()


@contextmanager
def running(**settings):
    with ExitStack() as stack:
        rig = Rig(stack, **settings)
        try:
            yield rig
        finally:
            rig.close()
