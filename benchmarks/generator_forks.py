"""Compares ldsproof's forks with those of the October 2024 TensileLite generator, on gfx942.

    python -m benchmarks.generator_forks CHECKOUT BENCHMARK_FILES_OR_FOLDERS...

CHECKOUT is ROCm/hipBLASLt at 7d9fb68. Its generator is imported from there; it needs `joblib`, and a
clang that assembles for gfx942. Each draw takes a group of parameters, then one of its forks.
"""

from __future__ import annotations

import argparse
import contextlib
import copy
import importlib
import io
import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs import find_files
from ldsproof.inputs.tensile import SourceKind, resolve
from ldsproof.inputs.tensile.benchmark import ForkGroup, fork_groups, is_benchmark
from ldsproof.model.schemes.datatypes import operand_type
from ldsproof.support.documents import load_document

ISA = (9, 4, 2)
# The generator keeps these as they were asked for, and puts what it chose under other keys.
REQUESTS = ("MatrixInstruction", "WorkGroup", "ThreadTile", "DirectToLds", "TransposeLDSMetadata")

Generator = Callable[[Mapping[str, Any]], Mapping[str, Any] | None]


def load_generator(checkout: Path, assembler: str) -> Generator:
    """A function from a fork to the generator's solution, or to None if the generator rejects it."""
    sys.path.insert(0, str(checkout.resolve() / "tensilelite"))
    settings = importlib.import_module("Tensile.Common").globalParameters
    structs = importlib.import_module("Tensile.SolutionStructs")
    probe = importlib.import_module("Tensile.TensileInstructions").TensileInstructions()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):  # The probe leaves an a.out.
        probe.init(ISA, assembler, False)
    settings.update(CurrentISA=ISA, AsmCaps={ISA: probe.getAsmCaps()}, ArchCaps={ISA: probe.getArchCaps()})
    if not settings["AsmCaps"][ISA]["HasMFMA"]:
        sys.exit(f"{assembler} does not assemble for gfx942")

    def generate(fork: Mapping[str, Any]) -> Mapping[str, Any] | None:
        with contextlib.redirect_stdout(io.StringIO()):
            solution = structs.Solution(copy.deepcopy({**fork, "ISA": list(ISA)}))
        return {**solution, **solution["ProblemType"].state} if solution["Valid"] else None

    return generate


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> tuple[int, dict[str, tuple[Any, Any]]]:
    """How many keys both solutions have, and the values of those that differ."""
    pairs = {
        key: (value, getattr(theirs[name], "value", theirs[name]))
        for key, value in {**ours, **ours["ProblemType"]}.items()
        if (name := key[:-1] if key in ("LocalReadVectorWidthA", "LocalReadVectorWidthB") else key) in theirs
        if key not in (*REQUESTS, "ProblemType")
    }
    if ours.get("DirectToVgprSparseMetadata"):  # The generator leaves the pad of an unused region at -1.
        del pairs["LdsPadMetadata"]
    for axis, key in enumerate(("DataTypeA", "DataTypeB")):  # It also leaves a pair of types unsplit.
        pairs[key] = operand_type(pairs[key][0], axis), operand_type(pairs[key][1], axis)
    return len(pairs), {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def compare(fork: Mapping[str, Any], generate: Generator) -> tuple[str, object]:
    try:
        theirs = generate(fork)
    except (Exception, SystemExit) as error:
        return "the generator crashes", repr(error)
    try:
        ours = resolve(fork, "gfx942", SourceKind.BENCHMARK).solution
    except (InputError, Unsupported) as error:
        return ("both reject" if theirs is None else "DIFFER: only ldsproof rejects"), error
    if theirs is None:
        return "DIFFER: only the generator rejects", None
    count, differing = differences(ours, theirs)
    return ("DIFFER: keys", differing) if differing else ("both accept, with equal keys", count)


def groups_of(paths: list[Path]) -> list[tuple[Path, int, ForkGroup]]:
    """Each group of generated kernels, with its file and the number of its first fork."""
    found = []
    for file in find_files(paths):
        try:
            document, first = load_document(file), 0
            for group in fork_groups(document) if is_benchmark(document) else []:
                if "CustomKernelName" not in group.fork(0):
                    found.append((file, first, group))
                first += group.count
        except InputError as error:
            print(f"skipped: {error.within(str(file))}")
    return found


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--assembler", default=shutil.which("clang-22") or "clang")
    return parser


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--sample", type=int, default=5000, help="how many forks to draw")
    arguments = parser.parse_args()
    generate, groups = load_generator(arguments.checkout, arguments.assembler), groups_of(arguments.paths)
    rng = random.Random(arguments.seed)
    drawn = (rng.randrange(len(groups)) for _ in range(arguments.sample))
    sample = sorted({(index, rng.randrange(groups[index][2].count)) for index in drawn})
    outcomes: Counter[str] = Counter()
    key_counts = set()
    for index, number in sample:
        file, first, group = groups[index]
        outcome, detail = compare(group.fork(number), generate)
        outcomes[outcome] += 1
        if isinstance(detail, int):
            key_counts.add(detail)
        elif not outcome.startswith("both") and outcomes[outcome] <= 20:
            print(f"{file}#{first + number}: {outcome}: {detail}")
    print(
        f"{len(sample)} distinct forks of {sum(group.count for *_, group in groups)}, in {len(groups)} groups"
    )
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:7} {outcome}")
    if key_counts:
        print(f"{min(key_counts)} to {max(key_counts)} keys compared in each accepted fork")
    return int(any(outcome.startswith("DIFFER") for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
