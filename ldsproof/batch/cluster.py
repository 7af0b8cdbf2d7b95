"""Runs calls on a Dask distributed cluster. Files travel with the calls, so no disk need be shared."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import CancelledError
from importlib import import_module
from typing import Any

from ldsproof.batch.cache import source_digest
from ldsproof.batch.workers import Call, Lost, attempt
from ldsproof.errors import InputError

_CONNECT_SECONDS = 10
_FIRST_WORKER_SECONDS = 60
_ONE_AT_A_TIME = threading.Lock()  # a worker may have threads; Z3's context and the formula table allow none


def _on_worker(function: Callable[[], Any], source: str) -> Any:
    """The outcome goes into the client's cache, so it must come from the very same code."""
    if source != source_digest():
        return Lost("the Dask worker has a different version of ldsproof")
    with _ONE_AT_A_TIME:
        return attempt(function)


class Cluster:
    """Dask reruns the calls of a worker that dies, and gives up on one that has killed several."""

    def __init__(self, address: str) -> None:
        try:
            distributed = import_module("distributed")
        except ImportError:
            raise InputError("needs Dask: pip install 'ldsproof[dask]'", "--scheduler") from None
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}", "--scheduler") from None
        try:
            self._client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except TimeoutError:
            self.close()
            raise InputError(f"the scheduler at {address} has no workers", "--scheduler") from None
        self.size = max(len(self._client.nthreads()), 2)
        self._completed = distributed.as_completed(loop=self._client.loop)
        self._tickets: dict[Hashable, Hashable] = {}

    def submit(self, call: Call) -> None:
        future = self._client.submit(
            _on_worker, call.function, source_digest(), pure=False, priority=int(call.is_reading)
        )
        self._tickets[future.key] = call.ticket
        self._completed.add(future)

    def finished(self) -> Iterator[tuple[Hashable, Any]]:
        for future in self._completed.next_batch():
            try:
                result = future.result()
            except (Exception, CancelledError) as error:
                result = Lost(f"the Dask worker failed: {type(error).__name__}: {error}")
            yield self._tickets.pop(future.key), result

    def close(self) -> None:
        self._client.close()
