"""Gives each allowed name a loopback address, and listens there for the connections that are meant for that name."""

import asyncio
import ipaddress
import socket
from collections.abc import Iterable
from contextlib import suppress
from itertools import count

from witnessbox.sandbox.egress import tunnel
from witnessbox.wire.messages.core import Action, Rule
from witnessbox.wire.shared.event_buffer import EventBuffer
from witnessbox.wire.shared.host_patterns import allows, covers
from witnessbox.wire.shared.pod_layout import ECHO_HOST
from witnessbox.wire.transport.port_forward import reset

# Far from the addresses that programs choose for themselves, such as 127.0.0.2. None is used for a second name.
_ADDRESSES = ipaddress.IPv4Network("127.64.0.0/10")
# Both limits together stay below the 1,024 descriptors that some runtimes give a process.
MAX_LISTENERS = 256
MAX_TUNNELS = 200
_ECHO_RULE = Rule(ECHO_HOST, [80])


class LoopbackHosts:
    """A name's listeners open when it is first looked up. They would be in the way of a server on 0.0.0.0 otherwise."""

    def __init__(self, events: EventBuffer) -> None:
        self.proxy_url = ""
        self._rules: list[Rule] = []
        self._step_rules: list[Rule] = []
        self._events = events
        self._numbers = count(1)
        self._addresses: dict[str, str] = {}  # By name. The one that was looked up longest ago is first.
        self._names: dict[str, str] = {}  # By address.
        self._listeners: dict[str, dict[int, socket.socket]] = {}  # By name and port.
        self._tunnels: set[asyncio.Task[None]] = set()

    def set_rules(self, rules: list[Rule]) -> None:
        self._rules = rules
        self._close_unallowed()

    def set_step_rules(self, rules: list[Rule]) -> None:
        """Set the further rules of the setup step that is running."""
        self._step_rules = rules
        self._close_unallowed()

    def allowed_ports(self, name: str) -> set[int]:
        return {port for rule in self._all_rules if covers(rule.host, name) for port in rule.ports}

    def listen(self, name: str, ports: Iterable[int]) -> str | None:
        """Return the name's address, or None if servers of the pod's own hold all of these ports."""
        address = self._addresses.pop(name, None) or str(_ADDRESSES[next(self._numbers) % _ADDRESSES.num_addresses])
        self._addresses[name], self._names[address] = address, name
        listeners, wanted = self._listeners.setdefault(name, {}), sorted(ports)[:MAX_LISTENERS]
        for port in (each for each in wanted if each not in listeners):
            with suppress(OSError):
                listeners[port] = self._open_listener(name, address, port)
        self._forget_oldest()
        if listeners.keys().isdisjoint(wanted):
            self._events.add(Action.BLOCKED, "PortInUse", host=name, port=wanted[0], protocol="TCP")
            return None
        return address

    def refuses(self, address: str, port: int) -> bool:
        """Return whether a connection to a loopback address must fail, and record that. It could otherwise reach a
        server of the pod's own, in place of the host that it was meant for."""
        if (name := self._names.get(address)) is None:
            return False
        if allows(self._all_rules, name, port):
            return self.listen(name, [port]) is None
        reason = "PortNotAllowed" if self.allowed_ports(name) else "HostNotAllowed"
        self._events.add(Action.BLOCKED, reason, host=name, port=port, protocol="TCP")
        return True

    def forget(self, name: str) -> None:
        """Close the name's listeners. Its open connections go on."""
        self._names.pop(self._addresses.pop(name, ""), None)
        for listener in self._listeners.pop(name, {}).values():
            _close(listener)

    @property
    def _all_rules(self) -> list[Rule]:
        return [_ECHO_RULE, *self._rules, *self._step_rules]

    def _close_unallowed(self) -> None:
        """The names keep their addresses, so that `refuses` can still record an attempt."""
        for name, listeners in self._listeners.items():
            for port in listeners.keys() - self.allowed_ports(name):
                _close(listeners.pop(port))

    def _forget_oldest(self) -> None:
        while len(self._addresses) > 1 and sum(len(each) or 1 for each in self._listeners.values()) > MAX_LISTENERS:
            self.forget(next(iter(self._addresses)))

    def _open_listener(self, name: str, address: str, port: int) -> socket.socket:
        listener = socket.create_server((address, port))
        listener.setblocking(False)
        asyncio.get_running_loop().add_reader(listener, self._accept, listener, name, port)
        return listener

    def _accept(self, listener: socket.socket, name: str, port: int) -> None:
        with suppress(OSError):  # The client has gone already.
            connection, _ = listener.accept()
            self._tunnels.add(task := asyncio.create_task(self._carry(connection, name, port, len(self._tunnels))))
            task.add_done_callback(self._tunnels.discard)

    async def _carry(self, connection: socket.socket, name: str, port: int, others: int) -> None:
        with suppress(OSError):  # asyncio sets this only on sockets that it has made. Drivers send many small packets.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = await asyncio.open_connection(sock=connection)
        if others < MAX_TUNNELS:
            await tunnel.carry(client, self.proxy_url, name, port)
        else:
            self._events.add(Action.BLOCKED, "TooManyConnections", host=name, port=port, protocol="TCP")
            reset(client[1])


def _close(listener: socket.socket) -> None:
    asyncio.get_running_loop().remove_reader(listener)
    listener.close()
