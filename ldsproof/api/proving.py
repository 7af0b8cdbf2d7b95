"""Verdicts on one input, or on files and folders."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ldsproof import inputs
from ldsproof.api import lifting, options
from ldsproof.api.loading import Source, load
from ldsproof.batch.runner import OnError, OnProgress
from ldsproof.errors import InputError
from ldsproof.kernels.request import KernelOptions
from ldsproof.pipeline import (
    Verdict,
    build_layout,
    check_against,
    find_sources,
    judge,
    judge_kernel,
    judge_sources,
)
from ldsproof.prove.verdict import Engine
from ldsproof.queries import save_queries, save_witnesses, saved_queries, saved_witnesses
from ldsproof.support.files import File, protect_inputs

if TYPE_CHECKING:
    from ldsproof.build import Build

__all__ = ["NotProved", "Verdict", "assert_proved", "iter_verdicts", "prove", "prove_files"]


class NotProved(AssertionError):
    """Its message is the counterexample. From `emit` and `run` it has the `build`, without a kernel."""

    def __init__(self, verdict: Verdict, build: Build | None = None) -> None:
        from ldsproof.report.text import phase_picture

        conflicts = (r.counterexample for r in verdict.report.results if r.kind == "banks")
        pictures = [
            phase_picture(conflict.to_json())
            for conflict in conflicts
            if conflict and "addresses" in conflict.values
        ]
        super().__init__("\n".join([f"{verdict.id} is {verdict.status}", *verdict.failures, *pictures[:1]]))
        self.verdict, self.build = verdict, build

    def __reduce__(self) -> tuple[type[NotProved], tuple[Verdict]]:
        return NotProved, (self.verdict,)


def _spec(
    source: Source | None, target: str | None, solution: int | None = None, upstream: bool | None = None
) -> inputs.Spec | None:
    if source is None:
        return None
    problem = load(source, target=target, solution=solution, upstream=upstream)
    build_layout(problem)  # raises if it has none
    assert not isinstance(problem.spec, inputs.Declined)
    return problem.spec


def prove(
    source: Source,
    *,
    max_ways: int | None = 1,
    kernel: bool | None = None,
    engine: Engine | None = None,
    budget: int = options.BUDGET,
    launch: File | Mapping[str, Any] | None = None,
    symbol: str | None = None,
    target: str | None = None,
    block: Sequence[int] | None = None,
    lds_bytes: int | None = None,
    against: Source | None = None,
) -> Verdict:
    """`max_ways` None allows any conflict. By default, `kernel` is true for configurations.

    If the source is assembly or a code object, the proof covers every launch of its kernel, or those
    of the contract `launch`. `symbol` picks one of several; `block` and `lds_bytes` say what it does not.
    With `against`, its LDS addresses must be those of that layout.
    """
    settings = replace(options.settings(max_ways, kernel, engine, budget), against=_spec(against, target))
    kernels = KernelOptions.of(launch, symbol, target, block, lds_bytes)
    if lifting.is_kernel(source):
        return judge_kernel(lifting.one_request(source, kernels), settings)
    kernels.check_used(False)
    check_against(settings, False)
    return judge(load(source, target=target), settings)


@options.with_arguments_of(prove)
def assert_proved(*arguments: Any, **keywords: Any) -> Verdict:
    """For tests: anything short of a proof raises NotProved, an AssertionError."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    verdict = prove(*arguments, **keywords)
    if not verdict:
        raise NotProved(verdict)
    return verdict


def iter_verdicts(
    files: File | Iterable[File],
    *,
    max_ways: int | None = 1,
    kernel: bool | None = None,
    target: str | None = None,
    upstream: bool | None = None,
    solution: int | None = None,
    engine: Engine | None = None,
    budget: int = options.BUDGET,
    jobs: int | None = 1,
    cache: bool | File = True,
    timeout: float | None = None,
    scheduler: str | None = None,
    shard: tuple[int, int] = (1, 1),
    junit: File | None = None,
    junit_strict: bool = False,
    dump_smt: File | None = None,
    assembly: bool = False,
    launch: File | Mapping[str, Any] | None = None,
    symbol: str | None = None,
    block: Sequence[int] | None = None,
    lds_bytes: int | None = None,
    against: Source | None = None,
    witness: File | None = None,
    on_error: OnError | None = None,
    on_progress: OnProgress | None = None,
) -> Iterator[Verdict]:
    """The verdicts of `prove_files` one by one, so that a library need not fit in memory. A bad file raises
    InputError, or is told to `on_error` while the run goes on. `junit` is written after the last verdict.
    With `assembly`, the kernels in folders count too. The folder `witness` gets the launches that refute.
    With `against`, `solution` picks the solution of that input."""
    if dump_smt and engine == "enumerate":
        raise InputError("there are no queries to save with --engine enumerate", "--dump-smt")
    settings = replace(options.settings(max_ways, kernel, engine, budget), keep_queries=bool(dump_smt))
    settings = replace(settings, against=_spec(against, target, solution, upstream))
    run_options = replace(
        options.run_options(jobs, cache, timeout, scheduler), shard=options.part_of_work(shard)
    )
    kernels = replace(KernelOptions.of(launch, symbol, target, block, lds_bytes), in_folders=assembly)
    sources = find_sources(
        options.paths(files), inputs.ReadOptions(target, upstream, solution), settings, kernels
    )
    read: list[File] = [path for source in sources for path in source.paths]
    read += [] if launch is None or isinstance(launch, Mapping) else [launch]
    read += [against] if isinstance(against, str | os.PathLike) else []
    protect_inputs(read, saved_witnesses(witness) if witness else (), "--witness")
    protect_inputs(read, [junit], "--junit")
    protect_inputs(read, saved_queries(dump_smt) if dump_smt else (), "--dump-smt")
    errors: list[InputError] = []

    def tell(error: InputError) -> None:
        if on_error is None:
            raise error
        errors.append(error)
        on_error(error)

    verdicts = judge_sources(sources, run_options, tell, on_progress)
    if dump_smt:
        verdicts = save_queries(verdicts, dump_smt)
    if witness:
        verdicts = save_witnesses(verdicts, witness)
    return _with_junit(verdicts, errors, junit, junit_strict) if junit else verdicts


def _with_junit(
    verdicts: Iterable[Verdict], errors: list[InputError], path: File, is_strict: bool
) -> Iterator[Verdict]:
    from ldsproof.gate.junit import junit_suite

    with junit_suite(path, "ldsproof prove", is_strict) as suite:
        for verdict in verdicts:
            suite.add(verdict.id, verdict.file, verdict.line, verdict.status, verdict.failures)
            yield verdict
        suite.add_errors(errors)


@options.with_arguments_of(iter_verdicts)
def prove_files(*arguments: Any, **keywords: Any) -> list[Verdict]:
    """A verdict for every solution and fork of some files and folders, with the cache."""
    return list(iter_verdicts(*arguments, **keywords))
