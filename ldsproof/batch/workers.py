"""Where calls run: in this process, or in worker processes that may die without ending the run.

`concurrent.futures` gives up its whole pool when one worker dies, and cannot say which call was to blame.
"""

from __future__ import annotations

import math
import os
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:  # a run that starts no worker does not pay for the import
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

_MAX_CHUNK = 64  # neighbours in a library share tensors, whose proofs a worker remembers
_POLL_SECONDS = 0.1
_STARTING = ...  # sent before a run of calls, so that a new worker's imports do not count against its time


class Call(NamedTuple):
    ticket: Hashable
    function: Callable[[], Any]
    is_reading: bool = False  # reading makes more work, so it goes first and alone, and has no time limit


@dataclass(frozen=True)
class Lost:
    """Stands in for the result of a call that did not finish."""

    reason: str


class Pool(Protocol):
    size: int

    def submit(self, call: Call) -> None: ...

    def finished(self) -> Iterator[tuple[Hashable, Any]]:
        """Waits for some calls, and gives the ticket and result of each."""

    def close(self) -> None: ...


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def attempt(function: Callable[[], Any]) -> Any:
    """The result, or `Lost`: one layout that breaks the tool must not cost the verdicts of the rest."""
    try:
        return function()
    except MemoryError:
        return Lost("the worker ran out of memory")
    except OSError as error:  # such as a full disk
        return Lost(f"the system refused: {error}")
    except Exception as error:
        if os.environ.get("LDSPROOF_DEBUG"):
            traceback.print_exc()
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Lost(f"a bug in ldsproof: {error!r} at {Path(frame.filename).name}:{frame.lineno}")


class InProcess:
    size = 1

    def __init__(self) -> None:
        self._waiting: deque[Call] = deque()

    def submit(self, call: Call) -> None:
        self._waiting.append(call)

    def finished(self) -> Iterator[tuple[Hashable, Any]]:
        call = self._waiting.popleft()
        yield call.ticket, attempt(call.function)

    def close(self) -> None:
        self._waiting.clear()


def _serve(connection: Connection, parents_end: Connection) -> None:
    parents_end.close()  # so that the worker ends if the parent is killed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent deals with Ctrl-C
    with suppress(EOFError, OSError):
        while True:
            functions = connection.recv()
            connection.send(_STARTING)
            for function in functions:
                connection.send(attempt(function))


@dataclass
class _Worker:
    process: BaseProcess
    connection: Connection
    calls: deque[Call] = field(default_factory=deque)  # the first is running
    since: float = 0.0

    @classmethod
    def start(cls) -> _Worker:
        import multiprocessing

        # A fork saves importing SymPy again, but is safe only on Linux and without threads.
        forks = sys.platform == "linux" and threading.active_count() == 1
        context = multiprocessing.get_context("fork") if forks else multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, ours), daemon=True)
        process.start()
        theirs.close()
        return cls(process, ours)

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


class Processes:
    """Workers are started as they are needed. Each gets a run of calls, and answers them one by one.
    With `is_light`, a call that has no other beside it is not worth starting one."""

    def __init__(self, size: int, timeout_seconds: float | None = None, is_light: bool = False) -> None:
        self.size, self._timeout_seconds, self._is_light = size, timeout_seconds, is_light
        self._readings: deque[Call] = deque()
        self._waiting: deque[Call] = deque()
        self._workers: list[_Worker] = []

    def submit(self, call: Call) -> None:
        (self._readings if call.is_reading else self._waiting).append(call)

    def finished(self) -> Iterator[tuple[Hashable, Any]]:
        if self._is_light and not self._workers and len(self._readings) + len(self._waiting) == 1:
            call = (self._readings or self._waiting).popleft()
            yield call.ticket, attempt(call.function)
            return
        from multiprocessing.connection import wait

        self._hand_out()
        busy, limit = [worker for worker in self._workers if worker.calls], self._timeout_seconds
        ready = wait([worker.connection for worker in busy], limit and _POLL_SECONDS)
        for worker in busy:
            call = worker.calls[0]
            if worker.connection in ready:
                yield from self._receive(worker)
            elif limit and not call.is_reading and time.monotonic() - worker.since > limit:
                self._retire(worker)
                yield call.ticket, Lost(f"it took longer than the time limit of {limit} s")

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()

    def _hand_out(self) -> None:
        while (self._readings or self._waiting) and (worker := self._idle_worker()):
            if self._readings:
                worker.calls.append(self._readings.popleft())
            else:
                count = min(_MAX_CHUNK, -(-len(self._waiting) // (2 * self.size)))
                worker.calls.extend(self._waiting.popleft() for _ in range(count))
            worker.since = math.inf
            with suppress(OSError):  # if it has just died, `_receive` finds out
                worker.connection.send([call.function for call in worker.calls])

    def _idle_worker(self) -> _Worker | None:
        for worker in [worker for worker in self._workers if not worker.calls]:
            if worker.process.is_alive():
                return worker
            self._retire(worker)
        if len(self._workers) == self.size:
            return None
        self._workers.append(_Worker.start())
        return self._workers[-1]

    def _receive(self, worker: _Worker) -> Iterator[tuple[Hashable, Any]]:
        try:
            result = worker.connection.recv()
        except (EOFError, OSError):
            self._retire(worker)
            code = worker.process.exitcode or 0
            result = Lost(f"the worker died ({f'signal {-code}' if code < 0 else f'exit code {code}'})")
        worker.since = time.monotonic()
        if result is not _STARTING:
            yield worker.calls.popleft().ticket, result

    def _retire(self, worker: _Worker) -> None:
        """The call that it was running is lost; those after it go to another worker."""
        worker.stop()
        self._workers.remove(worker)
        self._waiting.extendleft(reversed(list(worker.calls)[1:]))
