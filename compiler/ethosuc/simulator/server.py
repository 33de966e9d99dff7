"""Serves the NPU jobs of a program that is linked with the runtime's `simulator.c` port.

The program inherits two pipes. Every field is a little-endian uint64. A request is `MAGIC`, a
count, and that many blocks of (address, size, bytes): the payload, then each region. The reply is
blocks to store, ended by (status, 0).
"""

import contextlib
import io
import os
import struct
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.simulator.decode.common import require
from ethosuc.simulator.job import Job
from ethosuc.simulator.layout import TABLES_REGION
from ethosuc.simulator.memory import Region, Store
from ethosuc.simulator.program import run_program
from ethosuc.target.types import Accelerator

MAGIC = 0x3153554F48544521
_PAIR = struct.Struct("<2Q")
_MAX_BLOCK_BYTES = 2**31
_FAST_REGION = 2


class Block(NamedTuple):
    address: int
    data: bytes

    @property
    def end(self) -> int:
        return self.address + len(self.data)


class Server:
    """`report` is told why a job fails. With no `npu`, each payload gets the one it asks for."""

    def __init__(self, report: Callable[[str], None], npu: Accelerator | None = None) -> None:
        self._report = report
        self._npu = npu
        self._jobs: dict[bytes, Job] = {}
        self.requests = 0
        self.failures = 0

    def run(self, command: Sequence[str]) -> int:
        """Serve a command until it ends, and return its exit status as a shell would."""
        (requests, their_requests), (their_replies, replies) = os.pipe(), os.pipe()
        # A daemon, since something that the command started may keep the pipes open after it.
        threading.Thread(target=self._serve, args=(requests, replies), daemon=True).start()
        return run_program(command, their_requests, their_replies)

    def _serve(self, request_fd: int, reply_fd: int) -> None:
        # Closing both ends on the way out unblocks a program that is waiting for us.
        with (
            contextlib.suppress(EOFError, OSError),  # On Windows a closed pipe is EINVAL.
            open(request_fd, "rb", buffering=0) as requests,
            open(reply_fd, "wb") as replies,
        ):
            while blocks := self._read_request(requests):
                self.requests += 1
                replies.write(self._answer(blocks[0], blocks[1:]))
                replies.flush()

    def _read_request(self, requests: io.FileIO) -> list[Block]:
        magic, count = _PAIR.unpack(_read(requests, _PAIR.size))
        blocks: list[Block] = []
        if magic == MAGIC and 1 <= count <= 1 + TABLES_REGION:
            for _ in range(count):
                address, size_bytes = _PAIR.unpack(_read(requests, _PAIR.size))
                if size_bytes > _MAX_BLOCK_BYTES:
                    break
                blocks.append(Block(address, _read(requests, size_bytes)))
            else:
                return blocks
        self._fail("a request is garbled. Only one thread or process may run jobs at a time.")
        return []

    def _answer(self, payload: Block, blocks: Sequence[Block]) -> bytes:
        try:
            patches = self._run_job(payload, blocks)
        except Exception as error:
            cause = error if isinstance(error, EthosucError) else f"the simulator failed: {error!r}"
            self._fail(f"job {self.requests}: {cause}")
            return _PAIR.pack(1, 0)
        packed = (_PAIR.pack(address, len(data)) + data for address, data in patches)
        return b"".join(packed) + _PAIR.pack(0, 0)

    def _run_job(self, payload: Block, blocks: Sequence[Block]) -> list[Block]:
        """Return the bytes that the job changes."""
        for number, block in enumerate(blocks):
            require(block.address % 16 == 0, f"region {number} does not start on 16 bytes")
        if payload.data not in self._jobs:
            self._jobs[payload.data] = Job(payload.data, npu=self._npu)
        regions: dict[int, Region] = {}
        before: list[tuple[int, Store, bytes]] = []
        for group in _overlapping(blocks):
            start = blocks[group[0]].address
            image = bytearray(max(blocks[number].end for number in group) - start)
            for address, data in (blocks[number] for number in group):
                image[address - start : address - start + len(data)] = data
            if group == [_FAST_REGION]:
                store = Store.poisoned(len(image))  # Another model may have used it meanwhile.
            else:
                store = Store.holding(np.frombuffer(image, np.uint8))
                before.append((start, store, bytes(image)))
            for number in group:
                address, data = blocks[number]
                regions[number] = Region(store, address - start, len(data))
        self._jobs[payload.data].run([regions[number] for number in range(len(blocks))])
        patches = []
        for start, store, old in before:
            changed = np.flatnonzero(store.data != np.frombuffer(old, np.uint8))
            if changed.size:
                first, last = int(changed[0]), int(changed[-1])
                patches.append(Block(start + first, store.data[first : last + 1].tobytes()))
        return patches

    def _fail(self, cause: str) -> None:
        self.failures += 1
        self._report(cause)


def _overlapping(blocks: Sequence[Block]) -> list[list[int]]:
    """Group the numbers of regions that share memory, each group in order of address."""
    groups: list[list[int]] = []
    end = 0
    for number in sorted(range(len(blocks)), key=lambda number: blocks[number].address):
        if blocks[number].address >= end:
            groups.append([])
        groups[-1].append(number)
        end = max(end, blocks[number].end)
    return groups


def _read(pipe: io.FileIO, size_bytes: int) -> bytes:
    chunks = []
    while size_bytes:
        chunks.append(pipe.read(min(size_bytes, 2**20)))
        if not chunks[-1]:
            raise EOFError
        size_bytes -= len(chunks[-1])
    return b"".join(chunks)
