"""Connects one epoch's tree of ranks. Any call to a store can block, so it takes a thread.

A rank listens only while the tree connects. One that waits long polls the store four times a
second.
"""

import contextlib
import json
import secrets
import select
import socket
import threading
from typing import Any

from .. import _core
from . import addresses
from .meeting import GivenUp, Meeting, Session
from .store import TrainerStore, peek

_native: Any = _core
_FAN_IN = 4
_ATTEMPT_SECONDS = 2
_PASSWORD_BYTES = 32


class Connection:
    """Another thread watches `ended`, and then takes `tree`, or else reads `obstacle`."""

    def __init__(self, session: Session, epoch: int, store: TrainerStore, prefix: str) -> None:
        self.ended = threading.Event()
        self.tree: Any = None
        self._rank = session.rank
        self._epoch = epoch
        first = session.rank * _FAN_IN + 1
        self._children = range(first, min(first + _FAN_IN, session.size))
        self._meeting = Meeting(session, epoch)
        self._meeting.obstacle = f"{store} does not answer"
        _native._start_thread(lambda: self._run(store, prefix))

    @property
    def obstacle(self) -> str:
        return self._meeting.obstacle

    def give_up(self) -> None:
        """Does not wait."""
        self._meeting.given_up.set()
        self.tree = None

    def _run(self, trainer_store: TrainerStore, prefix: str) -> None:
        meeting = self._meeting
        try:
            own = self._reach(trainer_store)
            store = trainer_store.connect(prefix)
            try:
                self.tree = self._connect(store, own)
            finally:
                if meeting.given_up.is_set():
                    self.tree = None
                    # It may have set keys after the next meeting had looked for them.
                    meeting.tidy(store, self._epoch)
        except GivenUp:
            pass
        except Exception as error:
            meeting.obstacle += f": {error}"
        self.ended.set()

    def _reach(self, trainer_store: TrainerStore) -> str | None:
        """Knocks until it answers: a store at which thousands call at once may turn some away."""

        def attempt() -> list[str | None] | None:
            try:
                return [trainer_store.knock()]
            except OSError as error:
                self._meeting.obstacle = f"{trainer_store} does not answer: {error}"
                return None

        return self._meeting.wait_for(attempt)[0]

    def _connect(self, store: Any, own: str | None) -> Any:
        meeting = self._meeting
        plan = meeting.attend(store, own)
        with contextlib.ExitStack() as sockets:
            if self._children:
                meeting.obstacle = f"rank {self._rank} cannot listen"
                address = addresses.choose(own, **plan)
                family = socket.AF_INET6 if ":" in address else socket.AF_INET
                listener = sockets.enter_context(socket.create_server((address, 0), family=family))
                door = {
                    "host": socket.gethostname(),
                    "address": address,
                    "port": listener.getsockname()[1],
                    # Only who can read the store may join.
                    "passwords": [secrets.token_hex(_PASSWORD_BYTES // 2) for _ in self._children],
                }
                store.set(meeting.door(self._rank), json.dumps(door))
            parent = (self._rank - 1) // _FAN_IN
            up = sockets.enter_context(self._call(store, parent)) if self._rank else None
            down = self._admit(listener, door, sockets) if self._children else {}
            return _native._SocketTree(
                (parent, _hand_over(up)) if up else None,
                [(child, _hand_over(down[child])) for child in self._children],
            )

    def _call(self, store: Any, parent: int) -> socket.socket:
        meeting = self._meeting
        meeting.obstacle = f"rank {parent} has come, but does not listen"
        door = json.loads(meeting.wait_for(lambda: peek(store, meeting.door(parent))))
        me = f"rank {self._rank} ({socket.gethostname()})"
        meeting.obstacle = unreached = f"{me} cannot connect to {_describe(parent, door)}"

        def attempt() -> socket.socket | None:
            try:
                return socket.create_connection((door["address"], door["port"]), _ATTEMPT_SECONDS)
            except OSError as error:
                meeting.obstacle = f"{unreached}: {error}"
                return None

        connection = meeting.wait_for(attempt)
        connection.sendall(door["passwords"][(self._rank - 1) % _FAN_IN].encode())
        return connection

    def _admit(
        self, listener: socket.socket, door: dict[str, Any], sockets: contextlib.ExitStack
    ) -> dict[int, socket.socket]:
        awaited = dict(zip(map(str.encode, door["passwords"]), self._children, strict=True))
        admitted: dict[int, socket.socket] = {}
        callers: dict[int, tuple[socket.socket, bytes]] = {}  # With what each has said so far.
        readable = select.poll()
        readable.register(listener, select.POLLIN)
        while awaited:
            if self._meeting.given_up.is_set():
                raise GivenUp
            me = _describe(self._rank, door)
            self._meeting.obstacle = f"rank {min(awaited.values())} has not connected to {me}"
            for descriptor, _ in readable.poll(50):
                if descriptor == listener.fileno():
                    caller = sockets.enter_context(listener.accept()[0])
                    callers[caller.fileno()] = caller, b""
                    readable.register(caller, select.POLLIN)
                    continue
                caller, said = callers.pop(descriptor)
                more = b""
                with contextlib.suppress(OSError):
                    more = caller.recv(_PASSWORD_BYTES - len(said))
                if more and len(said + more) < _PASSWORD_BYTES:
                    callers[descriptor] = caller, said + more
                    continue
                readable.unregister(descriptor)
                if (child := awaited.pop(said + more, None)) is not None:
                    admitted[child] = caller
                else:
                    caller.close()
        return admitted


def _describe(rank: int, door: dict[str, Any]) -> str:
    return f"rank {rank} ({door['host']}) at {door['address']} port {door['port']}"


def _hand_over(connection: socket.socket) -> int:
    connection.setblocking(True)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection.detach()
