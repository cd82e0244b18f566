"""Counts each rank's sockets and the store's traffic, for jobs of several sizes on this machine.

    RANKMETER_BIN=build/test/bin PYTHONPATH=build/test/python python benchmarks/scale.py 16 64

Run tests/run.sh first, to build. The ranks reach a real store through a relay that counts the bytes
in both directions. They start together, make a logger, and flush one meter ten times.

Measured with all ranks on two busy cores. In Python a rank has at most 5 sockets, and the store
carries 1,600 bytes for each rank to start 16 ranks, 2,500 to start 64, and none for a flush. In C++
a rank has 2 sockets; a start takes 12,000 and 17,000 bytes, and a flush 2,100 and 2,300. Most of
those bytes are the polls of ranks that wait: 4 a second in Python and 20 in C++. The mailbox is
left out: one more socket on the primary, and on any rank that has had news or has waited half a
second, which then reads one key five times a second.
"""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import rankmeter
import torch.distributed as dist
from torch.testing._internal.distributed import fake_pg  # noqa: F401  Registers the back end.

FLUSHES = 10


class Relay:
    """Passes connections on to a store on loopback."""

    def __init__(self, store_port: int) -> None:
        self.bytes = 0
        self._store_port = store_port
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port = server.sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from_store, to_store = await asyncio.open_connection("127.0.0.1", self._store_port)
        await asyncio.gather(self._copy(reader, to_store), self._copy(from_store, writer))

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                self.bytes += len(data)
                writer.write(data)
        writer.close()


def python_rank() -> None:
    def pause() -> None:
        os.write(1, b"paused\n")
        os.read(0, 1)

    store, rank, size = next(dist.rendezvous("env://"))
    dist.init_process_group("fake", store=store, rank=rank, world_size=size)
    pause()
    with rankmeter.Logger(console=False) as log:
        pause()
        for step in range(1, FLUSHES + 1):
            log.write("x", 1)
            assert log.flush(step).result()["x"].count == size
        pause()


def cpp_rank() -> None:
    program = Path(os.environ["RANKMETER_BIN"], "torch_test")
    os.execv(program, [program, "--gtest_filter=Launched.PausesAfterItsStartAndAfterTenFlushes"])


class Rank(NamedTuple):
    process: int
    input: BinaryIO
    output: BinaryIO

    def sockets(self) -> int:
        descriptors = Path(f"/proc/{self.process}/fd").iterdir()
        return sum(os.readlink(one).startswith("socket:") for one in descriptors)


def fork(body: Callable[[], None], variables: dict[str, object]) -> Rank:
    """Forked ranks share one import of torch."""
    (its_input, input), (output, its_output) = os.pipe(), os.pipe()
    if (process := os.fork()) == 0:
        os.dup2(its_input, 0)
        os.dup2(its_output, 1)
        os.closerange(3, 1 << 16)
        os.environ.update({name: str(value) for name, value in variables.items()})
        try:
            body()
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    os.close(its_input)
    os.close(its_output)
    return Rank(process, os.fdopen(input, "wb", buffering=0), os.fdopen(output, "rb"))


def measure(name: str, body: Callable[[], None], size: int) -> None:
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    relay = Relay(store.port)
    job = {"WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": relay.port}
    job["TORCHELASTIC_USE_AGENT_STORE"] = True
    ranks = [fork(body, {**job, "RANK": rank}) for rank in range(size)]
    traffic, sockets = [], []
    for _ in range(3):
        assert all(b"paused\n" in rank.output for rank in ranks), "a rank has failed"
        traffic.append(relay.bytes)
        sockets.append([rank.sockets() for rank in ranks])
        for rank in ranks:
            rank.input.write(b"\n")
    assert not any(os.waitpid(rank.process, 0)[1] for rank in ranks), "a rank has failed"
    most = max(after - before for before, after in zip(sockets[0], sockets[2], strict=True))
    start, flush = (traffic[1] - traffic[0]) / size, (traffic[2] - traffic[1]) / size / FLUSHES
    print(f"| {name} | {size} | {most} | {start:,.0f} | {flush:,.0f} |", flush=True)


if __name__ == "__main__":
    print("| Trainer | Ranks | Most sockets | Bytes a rank to start | Bytes a rank and flush |")
    print("|---|---|---|---|---|", flush=True)
    for name, body in ("Python", python_rank), ("C++", cpp_rank):
        for size in sys.argv[1:] or (16, 64):
            measure(name, body, int(size))
