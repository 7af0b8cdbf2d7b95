"""The arguments that several functions share, checked and turned into settings."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, get_args

from ldsproof.batch import RunOptions, default_cache_folder, usable_cores
from ldsproof.errors import InputError
from ldsproof.pipeline import ProofSettings
from ldsproof.prove.verdict import Engine
from ldsproof.support.files import File
from ldsproof.support.validation import Section, integer, list_of, suggestion, wrong

Arguments = ParamSpec("Arguments")
T = TypeVar("T")

BUDGET = ProofSettings.budget


def with_arguments_of(
    model: Callable[Arguments, object],
) -> Callable[[Callable[..., T]], Callable[Arguments, T]]:
    """For a function that hands all its arguments to `model`: type checkers and `help` show those."""

    def decorate(function: Any) -> Any:
        returns = inspect.signature(function).return_annotation
        function.__signature__ = inspect.signature(model).replace(return_annotation=returns)
        return function

    return decorate


def paths(files: File | Iterable[File]) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))


def positive(value: int, key: str) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise wrong("a whole number from 1 up", value, key)
    return int(value)


def size(value: Sequence[int] | None) -> tuple[int, int, int] | None:
    """M, N and K."""
    found = Section({"size": value}).get("size", list_of(integer(0, (1 << 32) - 1), 3), None)
    return (found[0], found[1], found[2]) if found else None


def ways(max_ways: int | None) -> int | None:
    if max_ways is not None and not (isinstance(max_ways, int) and max_ways >= 1):
        raise InputError(f"expected a number from 1 up, or None for any; found {max_ways!r}", "max_ways")
    return max_ways


def settings(max_ways: int | None, kernel: bool | None, engine: Engine | None, budget: int) -> ProofSettings:
    if engine is not None and engine not in get_args(Engine):
        raise InputError(f"unknown engine {engine!r}; {suggestion(engine, get_args(Engine))}", "engine")
    return ProofSettings(ways(max_ways), engine, positive(budget, "budget"), kernel)


def part_of_work(shard: tuple[int, int]) -> tuple[int, int]:
    is_pair = isinstance(shard, tuple | list) and len(shard) == 2
    if not is_pair or positive(shard[0], "shard") > positive(shard[1], "shard"):
        raise wrong("(I, N) with I from 1 to N", shard, "shard")
    return shard[0], shard[1]


def run_options(
    jobs: int | None, cache: bool | File, timeout: float | None, scheduler: str | None
) -> RunOptions:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise wrong("a number of seconds above 0", timeout, "timeout")
    if timeout and scheduler:
        raise InputError("cannot stop a Dask worker; use --budget with --scheduler", "--timeout")
    folder = default_cache_folder() if cache is True else Path(cache) if cache else None
    count = usable_cores() if jobs is None else positive(jobs, "jobs")
    return RunOptions(count, folder, timeout, scheduler=scheduler)
