"""The search for layouts without bank conflicts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ldsproof import inputs
from ldsproof.api import lifting, options
from ldsproof.api.loading import Source, load
from ldsproof.batch.runner import OnProgress
from ldsproof.errors import InputError
from ldsproof.kernels.request import KernelOptions
from ldsproof.solve import Answer, solve_problem, solve_problems
from ldsproof.solve.library import repadded_logic
from ldsproof.support.files import File, protect_inputs
from ldsproof.support.saving import write_document

__all__ = ["Answer", "solve", "solve_files"]


def _write(answers: list[Answer], output: File | None) -> None:
    if output is not None:
        is_library = len(answers) > 1
        document = repadded_logic(answers[0].before.file, answers) if is_library else answers[0].document
        if document is not None:
            write_document(output, document)


def solve(
    source: Source,
    output: File | None = None,
    *,
    target: str | None = None,
    launch: lifting.Launch = None,
    symbol: str | None = None,
    block: Sequence[int] | None = None,
    lds_bytes: int | None = None,
) -> Answer:
    """The cheapest conflict-free layout. Its `document`, if there is one, is an input like any other."""
    given = KernelOptions.of(launch, symbol, target, block, lds_bytes)
    given.check_used(lifting.is_kernel(source))
    if lifting.is_kernel(source):
        problem = lifting.lifted_problem(lifting.one_request(source, given), apart=True)
    else:
        problem = load(source, target=target)
    protect_inputs([problem.file, *lifting.files_of(given)], [output])
    answer = solve_problem(problem)
    _write([answer], output)
    return answer


def solve_files(
    files: File | Iterable[File],
    output: File | None = None,
    *,
    target: str | None = None,
    upstream: bool | None = None,
    solution: int | None = None,
    on_progress: OnProgress | None = None,
    launch: lifting.Launch = None,
    symbol: str | None = None,
    block: Sequence[int] | None = None,
    lds_bytes: int | None = None,
) -> list[Answer]:
    """An answer for every solution and fork. `output` gets a whole logic file with its new pads, or the
    `document` of a single answer if it has one."""
    found, reading = inputs.find_files(options.paths(files)), inputs.ReadOptions(target, upstream, solution)
    kernels, others = lifting.kernels_among(found)
    given = KernelOptions.of(launch, symbol, target, block, lds_bytes)
    given.check_used(bool(kernels))
    protect_inputs([*found, *lifting.files_of(given)], [output])
    problems = [problem for file in others for problem in inputs.read_problems(file, reading)]
    problems += lifting.lifted_problems(kernels, given, apart=True)
    is_library = len(found) == 1 and solution is None and all(p.origin == "logic" for p in problems)
    if output is not None and len(problems) != 1 and not is_library:
        pick = "a kernel with --symbol NAME" if kernels else "a fork with --solution N"
        raise InputError(f"takes one layout or one logic file; pick {pick}", "--output")
    answers: list[Answer] = []
    for answer in solve_problems(problems):
        answers.append(answer)
        if on_progress:
            on_progress(len(answers) / len(problems))
    if answers:
        _write(answers, output)
    return answers
