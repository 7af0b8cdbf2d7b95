"""Compares the classic model's LDS addresses with those of kernels that TensileLite really generates.

    python -m benchmarks.classic_addresses CHECKOUT BENCHMARK_FILES_OR_FOLDERS...

CHECKOUT is ROCm/hipBLASLt at 7d9fb68; see benchmarks.generator_forks. Each sampled fork is generated
for gfx942 and run on the emulator for two iterations and a tail. Every LDS access of the model, in its
loop and its tail, must be one that the kernel made: the same width, wave, and address in each lane.
"""

from __future__ import annotations

import contextlib
import copy
import importlib
import io
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from benchmarks.generator_forks import ISA, groups_of, load_generator, parser_for
from ldsproof.audit.check import prepare
from ldsproof.audit.tensile import tensile_launch
from ldsproof.emulator import run
from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs.tensile import SourceKind, resolve
from ldsproof.model.expr.evaluate import Grid
from ldsproof.model.layout import Layout
from ldsproof.model.placement import address
from ldsproof.model.schemes.classic import classic_spec

WaveAccess = tuple[int, int, tuple[int, ...]]  # width, wave, and the addresses of the active lanes
FEATURES = ("DirectToLds", "DirectToVgpr", "WaveSeparateGlobalRead", "ExpandPointerSwap", "ConvertAfterDS")


def assembly_of(fork: Mapping[str, Any], assembler: str) -> str | None:
    """The generator's kernel, or None if it rejects the fork, runs out of registers or crashes."""
    solutions = importlib.import_module("Tensile.SolutionStructs").Solution
    writers = importlib.import_module("Tensile.KernelWriterAssembly").KernelWriterAssembly
    instructions = importlib.import_module("Tensile.TensileInstructions").TensileInstructions()
    with contextlib.redirect_stdout(io.StringIO()):
        solution = solutions(copy.deepcopy({**fork, "ISA": list(ISA)}))
        if not solution["Valid"]:
            return None
        kernels = solution.getKernels()
        writer = writers(solutions.getMinNaming(kernels), solutions.getSerialNaming(kernels))
        instructions.init(ISA, assembler, False)
        writer.setTensileInstructions(instructions)
        try:
            return str(writer._getKernelSource(kernels[0]))
        except (RuntimeError, KeyError):
            return None


def executed(assembly: str, layout: Layout, depth_multiple: int) -> set[WaveAccess]:
    """The kernel's LDS accesses, each moved to the first buffer."""
    assert layout.product
    size = (*layout.product.extent, 3 * layout.product.depth - depth_multiple)
    program, dispatch, device = prepare(assembly, tensile_launch(assembly, size, "kernel.s"), "kernel.s")
    traffic = run(program, dispatch, device.memory, device.origins).traffic
    stride = layout.buffers.stride or layout.target.lds_bytes
    return {
        (pattern.size, int(wave), tuple((addresses[active] % stride).tolist()))
        for pattern in traffic.patterns.values()
        for wave, addresses, active in zip(pattern.waves, pattern.addresses, pattern.active, strict=True)
    }


def modelled(layout: Layout) -> Iterator[tuple[str, WaveAccess]]:
    threads = layout.threads
    for tensor in layout.tensors:
        for access in tensor.lds_accesses:
            grid = Grid((*access.counters, threads.wave, threads.lane))
            tables = (
                grid.table(f).reshape(-1, threads.wave_size)
                for f in (address(access, threads), access.active)
            )
            for number, (addresses, active) in enumerate(zip(*tables, strict=True)):
                lanes = tuple(addresses[active != 0].tolist())
                yield (
                    f"{tensor.name} {access.instruction.name}",
                    (access.instruction.width, number % threads.waves, lanes),
                )
    if layout.tail:
        yield from ((f"the tail's {name}", access) for name, access in modelled(layout.tail))


def features_of(solution: Mapping[str, Any], layout: Layout) -> list[str]:
    found = [stem for stem in FEATURES if any(solution.get(stem + suffix) for suffix in ("", "A", "B"))]
    others = {
        "LocalSplitU": solution["LocalSplitU"] > 1,
        "Sparse": solution["ProblemType"]["Sparse"],
        "multi-block instruction": solution.get("MatrixInstB", 1) > 1,
        "VALU": not solution["EnableMatrixInstruction"],
        "a tail of its own": layout.tail,
    }
    return found + [name for name, is_present in others.items() if is_present]


def compare(fork: Mapping[str, Any], assembler: str) -> tuple[str, list[str]] | None:
    """The outcome with the fork's features, or with the accesses that differ. None without a kernel."""
    try:
        solution = resolve(fork, "gfx942", SourceKind.BENCHMARK).solution
    except (InputError, Unsupported):
        return None
    if (assembly := assembly_of(fork, assembler)) is None:
        return None
    layout = classic_spec(solution, upstream=True).build()
    multiple = max(fork.get("AssertSummationElementMultiple", 1), 8 * bool(solution["ProblemType"]["Sparse"]))
    if multiple >= solution.get("MatrixInstK", 1):  # no tail of such a kernel has all the steps
        layout = replace(layout, tail=None)
    try:
        made = executed(assembly, layout, multiple)
    except (InputError, Unsupported) as error:
        return "not emulated", [str(error)]
    missing = sorted({name for name, access in modelled(layout) if access[2] and access not in made})
    return ("DIFFER", missing) if missing else ("equal", features_of(solution, layout))


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--kernels", type=int, default=100, help="how many kernels to compare")
    arguments = parser.parse_args()
    load_generator(arguments.checkout, arguments.assembler)
    groups, rng = groups_of(arguments.paths), random.Random(arguments.seed)
    outcomes: Counter[str] = Counter()
    features: Counter[str] = Counter()
    draws = (rng.randrange(len(groups)) for _ in range(100 * arguments.kernels))
    for index, number in dict.fromkeys((index, rng.randrange(groups[index][2].count)) for index in draws):
        file, first, group = groups[index]
        if result := compare(group.fork(number), arguments.assembler):
            outcome, details = result
            outcomes[outcome] += 1
            if outcome == "equal":
                features.update(details)
            else:
                print(f"{file}#{first + number}: {outcome}: {', '.join(details)}", flush=True)
        if outcomes.total() == arguments.kernels:
            break
    for name, count in (
        *outcomes.items(),
        *((f"  equal, with {name}", n) for name, n in features.most_common()),
    ):
        print(f"{count:7} {name}")
    return int("DIFFER" in outcomes or "equal" not in outcomes)


if __name__ == "__main__":
    raise SystemExit(main())
