"""Estimates the shapes that promise most, and ranks them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

from ldsproof.choice.guess import Guess, guess, rounds
from ldsproof.choice.space import Shape, Task
from ldsproof.emit import Kernel, emit_kernel, launch_document
from ldsproof.errors import InputError, Unsupported
from ldsproof.estimate.emitted import SAMPLED_STEPS, estimate_emitted
from ldsproof.inputs import Problem, ReadOptions, problem_from_mapping
from ldsproof.model.hardware.chips import room
from ldsproof.model.layout import Layout
from ldsproof.model.rounding import ceil_div, round_up
from ldsproof.pipeline import build_layout

CONFIGURATION = "configuration.yaml"
_AGPR_GRANULE = 4


@dataclass(frozen=True)
class Candidate:
    """`cycles` are estimated, for the busiest compute unit. It runs `resident` workgroups at once."""

    configuration: dict[str, Any]
    tile: tuple[int, int]
    waves: tuple[int, int]
    depth: int
    workgroups: int
    resident: int
    rounds: int
    cycles: int


def problem_of(configuration: dict[str, Any]) -> Problem:
    return problem_from_mapping(configuration, ReadOptions(), CONFIGURATION)


def search(task: Task, tries: int) -> list[Candidate]:
    """The fastest first. Where the Subtile scheme has these types, it is taken."""
    guesses = {shape: found for shape in task.shapes() if (found := guess(task, shape))}
    subtile, estimated = _has_subtile(task), list[Candidate]()
    spent, stores, unfit = 0.0, 0.0, 0
    failure: InputError | Unsupported = Unsupported("no tile fits this problem")
    while guesses and len(estimated) < tries and (estimated or unfit < tries):
        price = max(spent / stores, 0) if stores else 0
        shape = min(guesses, key=lambda shape: guesses[shape].cycles(price))
        guessed, configuration = guesses.pop(shape), task.configuration(shape, subtile)
        layout: Layout | None = None
        try:
            layout = build_layout(problem_of(configuration))
            if layout.lds_bytes > task.target.lds_bytes:  # with its padding
                continue
            kernel = emit_kernel(layout)
            launch_document(kernel, task.size, task.batch)
        except (InputError, Unsupported) as error:
            failure, unfit = error, unfit + (layout is not None)
            continue
        candidate, outside_the_loop = _estimated(task, shape, kernel, configuration)
        estimated.append(candidate)
        spent, stores = spent + outside_the_loop - guessed.ends, stores + guessed.stores
        guesses = dict(_promising(guesses, candidate.cycles))
    if not estimated:
        raise failure
    return sorted(estimated, key=lambda candidate: candidate.cycles)


def _promising(guesses: dict[Shape, Guess], cycles: int) -> Iterator[tuple[Shape, Guess]]:
    return ((shape, guessed) for shape, guessed in guesses.items() if guessed.least < cycles)


def _has_subtile(task: Task) -> bool:
    depth = max(kind.elements_in(256) for kind in task.instruction.types)
    try:
        build_layout(problem_of(task.configuration(Shape((2, 2), (1, 1), depth), True)))
    except (InputError, Unsupported):
        return False
    return True


def _estimated(
    task: Task, shape: Shape, kernel: Kernel, configuration: dict[str, Any]
) -> tuple[Candidate, int]:
    """The candidate, and how many of its cycles lie outside the main loop."""
    counts = kernel.counts
    registers = round_up(counts.vgprs, _AGPR_GRANULE) + counts.agprs
    counted = rounds(task, shape, room(task.target, prod(shape.waves), registers, kernel.gemm.lds_bytes))
    whole = outside = 0
    for resident, times in counted.items():
        cycles, ends = _round(task, shape, kernel, resident)
        whole, outside = whole + times * cycles, outside + times * ends
    launch = task.workgroups(shape), max(counted), sum(counted.values())
    return Candidate(configuration, shape.tile, shape.waves, shape.depth, *launch, whole), outside


def _round(task: Task, shape: Shape, kernel: Kernel, resident: int) -> tuple[int, int]:
    """Its cycles, and those outside the loop. Of a long K some steps are run, and the others counted."""
    m, n = map(min, shape.tile, task.size)
    steps, product = ceil_div(task.size[2], shape.depth), kernel.gemm.product
    for sampled in (*SAMPLED_STEPS, steps):
        left_out = max(steps - sampled, 0)
        found = estimate_emitted(kernel, (m, n, task.size[2] - left_out * shape.depth), resident)
        if found.loop or not left_out:
            break
    steps_an_iteration = max(kernel.counts.loop_matrix // (prod(product.tiles) * product.steps), 1)
    rest = left_out * found.loop.cycles / steps_an_iteration if found.loop else 0
    return round(found.cycles + rest), found.prologue_cycles + found.epilogue_cycles
