"""Sessions with TFLite Micro's and LiteRT's reference kernels, which `worker.py` serves."""

import atexit
import contextlib
import functools
import importlib.util
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, Literal

from ethosuc.errors import EthosucError

Engine = Literal["tflm", "litert"]
Inferences = Sequence[Sequence[Any]]  # The arrays that go into, or come out of, each inference.

ENGINE_NAMES: dict[Engine, str] = {"tflm": "TFLite Micro", "litert": "LiteRT"}
_PACKAGES: dict[Engine, str] = {"tflm": "tflite_micro", "litert": "ai_edge_litert"}
_session_numbers = itertools.count()


class InterpreterError(EthosucError):
    """A reference interpreter refuses a model, or these inputs to it."""


@functools.cache
def installed_engines(wanted: Engine | None = None) -> tuple[Engine, ...]:
    """Return the interpreters to try, in order."""
    engines = tuple(
        engine
        for engine, package in _PACKAGES.items()
        if wanted in (None, engine) and importlib.util.find_spec(package)
    )
    if not engines:
        missing = ENGINE_NAMES[wanted] if wanted else "TFLite Micro or LiteRT"
        raise EthosucError(
            f"this needs the reference kernels of {missing}, which are not installed. "
            "In ethosuc's checkout, run: pip install '.[verify]'"
        )
    return engines


class _Worker:
    """The child process. It takes one request at a time, and may work on it in the background."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        script = os.path.join(os.path.dirname(__file__), "worker.py")
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", script, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        self._pending: list[tuple[object, str]] | None = None
        self.closed_sessions: list[int] = []
        self.alive = True
        atexit.register(self._stop)

    def send(self, *request: object) -> list[tuple[object, str]]:
        """Return a list in which `wait` puts the reply, with whatever the worker printed."""
        assert self._process.stdin
        closed, self.closed_sessions = self.closed_sessions, []
        self._pending = []
        with contextlib.suppress(BrokenPipeError):
            pickle.dump((closed, *request), self._process.stdin)
            self._process.stdin.flush()
        return self._pending

    def wait(self) -> None:
        assert self._process.stdout
        if self._pending is None:
            return
        pending, self._pending, self.alive = self._pending, None, False
        try:
            reply = pickle.load(self._process.stdout)
            self.alive = True
        except (EOFError, pickle.UnpicklingError):
            reply = f"it crashed with status {self._process.wait()}"
        self._log.seek(0)
        pending.append((reply, self._log.read().decode(errors="replace").strip()))
        self._log.seek(0)
        self._log.truncate()
        if not self.alive:
            self._stop()

    def _stop(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._process, self._log:
            atexit.unregister(self._stop)


@functools.cache
def _worker_of(process_id: int) -> list[_Worker]:
    """A forked copy of this process must not share its parent's pipes."""
    return []


def start_worker() -> _Worker:
    """Return an idle worker. Calling this early lets it start while other work goes on."""
    slot = _worker_of(os.getpid())
    if slot:
        slot[0].wait()
    if not slot or not slot[0].alive:
        slot[:] = [_Worker()]
    return slot[0]


class Session:
    """One model in one interpreter, with the state that it keeps between inferences."""

    def __init__(self, engine: Engine, model: bytes, outputs: int, arena_bytes: int) -> None:
        self.engine = engine
        self._load = (engine, model, outputs, arena_bytes)
        self._number = next(_session_numbers)
        self._worker: _Worker | None = None

    def __del__(self) -> None:
        if self._worker:
            self._worker.closed_sessions.append(self._number)

    def start(self, inferences: Inferences) -> Callable[[], Inferences]:
        """Begin some inferences, and return a function that waits for their outputs."""
        worker = start_worker()
        # Another model may have crashed the worker that held this one.
        load = None if worker is self._worker else self._load
        self._worker = worker
        replies = worker.send(self._number, load, inferences)

        def outputs() -> Inferences:
            if not replies:
                worker.wait()
            reply, printed = replies[0]
            # Some of TFLite Micro's kernels complain, leave their output alone and report success.
            if isinstance(reply, list) and not (printed and self.engine == "tflm"):
                return reply
            cause = printed if printed and self.engine == "tflm" else str(reply)
            raise InterpreterError(f"{ENGINE_NAMES[self.engine]}: {cause.splitlines()[0].strip()}")

        return outputs
