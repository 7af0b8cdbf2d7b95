"""Takes files through two steps, both on workers: read each into jobs, then run each distinct job once.

Only a few files are open at a time and finished work lies in the cache (a temporary one, if none is
wanted), so memory does not grow with the library. Outcomes come in the order of the input.
"""

from __future__ import annotations

import tempfile
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from ldsproof.batch.cache import Cache, digest
from ldsproof.batch.workers import Call, InProcess, Lost, Pool, Processes
from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs import find_files
from ldsproof.status import Declined, Status
from ldsproof.support.codec import decode, pack, unpack
from ldsproof.support.documents import read_bytes
from ldsproof.support.files import DOCUMENT_SUFFIXES, File, may_include

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]
OnError: TypeAlias = Callable[[InputError], None]
OnProgress: TypeAlias = Callable[[float], None]


@dataclass(frozen=True)
class RunOptions:
    """Where and how the work is done. None of this changes a verdict that is reached."""

    jobs: int = 1
    cache: Path | None = None
    timeout_seconds: float | None = None  # for one layout
    shard: tuple[int, int] = (1, 1)  # part I of N, counted from 1
    scheduler: str | None = None  # the address of a Dask scheduler


class Job(Hashable, Protocol):
    """A frozen dataclass that holds everything on which its outcome depends."""

    def run(self) -> object:
        """A record with a `status` and a `reason`, whose other fields have defaults. A `Declined`, which
        stands in for a job that is not run or does not finish, can then be read as one too."""


class Entry(NamedTuple):
    """One layout, or one kernel, of a file."""

    id: str
    line: int
    details: Json  # handed through; entries that share this object store it once
    job: Job | Declined


class Reader(Protocol):
    """A frozen dataclass, like a job. The file may be binary, and may hold any number of entries."""

    def entries(self, data: bytes, file: str) -> Iterable[Entry]: ...


@dataclass(frozen=True)
class JobFile:
    file: str
    load: Callable[[], bytes]
    reader: Reader
    size: int = 1  # its weight in the progress bar
    paths: tuple[Path, ...] = ()  # the files on disk that it stands for, which no output may replace
    is_cached: bool = True  # False if an outcome may depend on more than the file and the reader


@dataclass(frozen=True)
class Finished:
    """`outcome` is what the job returned, as JSON. It is empty if the job raised `error`."""

    id: str
    file: str
    line: int
    details: Json
    outcome: Json
    error: InputError | None = None

    def outcome_as(self, kind: type[T]) -> T:
        return decode(kind, self.outcome)


def file_source(path: Path, reader: Reader, name: str | None = None) -> JobFile:
    """The cache does not see what assembly includes, so such a file is never taken from it."""
    size = path.stat().st_size if path.is_file() else 1
    includes = path.is_file() and path.suffix.lower() not in DOCUMENT_SUFFIXES and may_include(path)
    return JobFile(name or str(path), partial(read_bytes, path), reader, size, (path,), not includes)


def file_sources(paths: Iterable[File], reader: Reader) -> list[JobFile]:
    return [file_source(path, reader) for path in find_files(paths)]


@dataclass
class _Listing:
    """What a file holds. A library has millions of rows, so they are left as JSON has them."""

    rows: list[tuple[str, int, int, int]] = field(default_factory=list)  # id, line, details and job
    details: list[Json] = field(default_factory=list)
    jobs: list[str | Json] = field(default_factory=list)  # a key, or a Declined
    error: tuple[str, str | None, str | None] | None = None

    def decline(self, file: str, declined: Declined) -> _Listing:
        """Add a row that stands for the rest of the file."""
        self.rows.append((file, 1, len(self.details), len(self.jobs)))
        self.details.append({})
        self.jobs.append(vars(declined))
        return self


def _read(reader: Reader, data: bytes, file: str) -> tuple[bytes, dict[str, Job]]:
    """The file's listing, which can be cached, and its jobs by key."""
    numbers: dict[Job | Declined, int] = {}
    details: dict[int, tuple[int, Json]] = {}
    listing, rest = _Listing(), None
    try:
        for entry in reader.entries(data, file):
            detail, _ = details.setdefault(id(entry.details), (len(details), entry.details))
            listing.rows.append((entry.id, entry.line, detail, numbers.setdefault(entry.job, len(numbers))))
    except InputError as error:
        listing.error = error.within(file).args
    except Unsupported as reason:
        rest = Declined(Status.UNSUPPORTED, str(reason))
    keys = {job: digest(job) for job in numbers if not isinstance(job, Declined)}
    listing.details = [detail for _, detail in details.values()]
    listing.jobs = [vars(job) if isinstance(job, Declined) else keys[job] for job in numbers]
    if rest is not None:
        listing.decline(file, rest)
    return pack(listing), {key: job for job, key in keys.items()}


def _packed(outcome: object, error: InputError | None = None) -> bytes:
    return pack((outcome, error and error.args))


def _work(job: Job) -> bytes:
    try:
        return _packed(job.run())
    except InputError as error:
        return _packed({}, error)
    except Unsupported as reason:
        return _packed(Declined(Status.UNSUPPORTED, str(reason)))


@dataclass(eq=False)
class _OpenFile:
    """A file whose outcomes have not all been handed on."""

    number: int
    source: JobFile
    key: str = ""
    listing: _Listing | None = None
    outcomes: dict[str, bytes] = field(default_factory=dict)


class _Batch:
    def __init__(self, pool: Pool, cache: Cache, shard: tuple[int, int]) -> None:
        self._pool, self._cache, self._shard = pool, cache, shard
        self._awaited: dict[Hashable, list[_OpenFile]] = {}  # by the key of a job that is under way
        self._lost: dict[str, bytes] = {}  # never cached: the next run tries again

    def open(self, number: int, source: JobFile) -> _OpenFile:
        file = _OpenFile(number, source)
        try:
            data = source.load()
        except InputError as error:
            file.listing = _Listing(error=error.args)
            return file
        file.key = digest((source.reader, source.file, data))
        packed = source.is_cached and self._cache.get(file.key)
        if packed and not self._missing(file, listing := _Listing(**unpack(packed))):
            file.listing = listing
        else:
            self._pool.submit(Call(file, partial(_read, source.reader, data, source.file), is_reading=True))
        return file

    def drain(self, file: _OpenFile) -> Iterator[tuple[float, Finished | InputError]]:
        """Each outcome of the file, with the share of the file that is then done."""
        while file.listing is None:
            self._advance()
        listing, unpacked = file.listing, lru_cache(maxsize=256)(unpack)
        for done, (name, line, detail, number) in enumerate(listing.rows, 1):
            if self._is_ours(file, number):
                job = listing.jobs[number]
                while isinstance(job, str) and job not in file.outcomes:
                    self._advance()
                outcome, fault = unpacked(file.outcomes[job]) if isinstance(job, str) else (job, None)
                error = InputError(*fault) if fault else None
                finished = Finished(name, file.source.file, line, listing.details[detail], outcome, error)
                yield done / len(listing.rows), finished
        if listing.error:
            yield 1.0, InputError(*listing.error)

    def _is_ours(self, file: _OpenFile, job_number: int) -> bool:
        """Shards take turns, by position alone, so that machines cannot disagree on whose a layout is."""
        part, parts = self._shard
        return (file.number + job_number) % parts == part - 1

    def _missing(self, file: _OpenFile, listing: _Listing) -> list[str]:
        """Fetch the outcomes that are known, and give the keys of the others."""
        keys = [k for n, k in enumerate(listing.jobs) if isinstance(k, str) and self._is_ours(file, n)]
        for key in keys if file.source.is_cached else ():
            if key not in file.outcomes and (packed := self._lost.get(key) or self._cache.get(key)):
                file.outcomes[key] = packed
        return [key for key in keys if key not in file.outcomes]

    def _advance(self) -> None:
        for ticket, result in self._pool.finished():
            if isinstance(ticket, _OpenFile):
                self._was_read(ticket, result)
            else:
                self._was_run(str(ticket), result)

    def _was_read(self, file: _OpenFile, result: tuple[bytes, dict[str, Job]] | Lost) -> None:
        if isinstance(result, Lost):
            file.listing = _Listing().decline(file.source.file, Declined(Status.UNKNOWN, result.reason))
            return
        packed, jobs = result
        self._cache.put(file.key, packed)
        file.listing = listing = _Listing(**unpack(packed))
        for key in self._missing(file, listing):
            if key not in self._awaited:
                self._pool.submit(Call(key, partial(_work, jobs[key])))
            self._awaited.setdefault(key, []).append(file)

    def _was_run(self, key: str, result: bytes | Lost) -> None:
        if isinstance(result, Lost):
            result = self._lost[key] = _packed(Declined(Status.UNKNOWN, result.reason))
        else:
            self._cache.put(key, result)
        for file in self._awaited.pop(key):
            file.outcomes[key] = result


def _pool(run_options: RunOptions, sources: Sequence[JobFile]) -> Pool:
    if run_options.scheduler:
        from ldsproof.batch.cluster import Cluster

        return Cluster(run_options.scheduler)
    if run_options.jobs == 1 and not run_options.timeout_seconds:
        return InProcess()
    is_one_document = len(sources) == 1 and sources[0].file.lower().endswith(DOCUMENT_SUFFIXES)
    timeout = run_options.timeout_seconds
    return Processes(run_options.jobs, timeout, is_light=is_one_document and not timeout)


def run_sources(
    sources: Sequence[JobFile], run_options: RunOptions, on_progress: OnProgress | None = None
) -> Iterator[Finished | InputError]:
    """The outcome of every entry, and the error of each file that is at fault."""
    with ExitStack() as stack:
        if run_options.cache:
            cache = Cache.shared(run_options.cache)
        else:
            cache = Cache(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ldsproof-"))))
        pool = stack.enter_context(closing(_pool(run_options, sources)))
        run, window = _Batch(pool, cache, run_options.shard), deque[_OpenFile]()
        total_size, done_size = sum(source.size for source in sources) or 1, 0
        for number, source in enumerate(sources):
            for ahead in range(number + len(window), min(number + 2 * pool.size - 1, len(sources))):
                window.append(run.open(ahead, sources[ahead]))
            for share, item in run.drain(window.popleft()):
                yield item
                if on_progress:
                    on_progress((done_size + share * source.size) / total_size)
            done_size += source.size
