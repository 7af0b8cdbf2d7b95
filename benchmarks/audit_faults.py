"""Seed faults into kernels that pass, one at a time, and count the kinds that `audit` finds.

    python -m benchmarks.audit_faults FOLDER [--each N]

FOLDER holds NAME.s beside NAME.json, as `audit_triton --keep` writes them.
"""

from __future__ import annotations

import argparse
import json
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ldsproof.audit import audit, parse_launch


@dataclass(frozen=True)
class Fault:
    """Rewrites what `pattern` matches. It must be found, if at all, under one of `kinds`."""

    pattern: str
    rewrite: Callable[[re.Match[str]], str]
    kinds: frozenset[str]

    def mutants(self, assembly: str) -> Iterator[tuple[int, str]]:
        """The line and the whole text of each way to seed this fault. Lines keep their numbers."""
        for found in re.finditer(self.pattern, assembly):
            line = assembly.count("\n", 0, found.start()) + 1
            yield line, assembly[: found.start()] + self.rewrite(found) + assembly[found.end() :]


_ORDERING, _ADDRESSING = (
    frozenset({"ordering"}),
    frozenset({"agreement", "coverage", "bounds", "ordering", "alignment"}),
)
_OTHER_COUNTER = {
    "vm": "lgkm",
    "lgkm": "vm",
    "ds": "load",
    "load": "ds",
    "async": "tensor",
    "tensor": "async",
}
FAULTS = {
    "changed offset": Fault(r"(\bds_[^\n;]*offset:)(\d+)", lambda m: f"{m[1]}{int(m[2]) ^ 32}", _ADDRESSING),
    "changed mask": Fault(
        r"(v_and_b32\w* v\d+[^,\n]*, )(0x[\da-f]{1,3}|\d+),",
        lambda m: f"{m[1]}{int(m[2], 0) & int(m[2], 0) - 1},",
        _ADDRESSING,
    ),
    "dropped barrier": Fault(
        r"s_barrier\n|s_barrier_signal -1(\n(?:.*\n)*?\s*)s_barrier_wait -1",
        lambda m: m[1] or "\n",
        _ORDERING,
    ),
    "weakened wait": Fault(
        r"((?:vm|lgkm)cnt\(|s_wait_(?:ds|load|async|tensor)cnt )(0x[\da-f]+|\d+)",
        lambda m: f"{m[1]}{min(int(m[2], 0) + 1, 15 if 'lgkm' in m[1] else 63)}",
        _ORDERING,
    ),
    "wrong counter": Fault(
        r"(s_waitcnt |s_wait_)(vm|lgkm|ds|load|async|tensor)(cnt(?:\(0\)| 0x0)\n)",
        lambda m: f"{m[1]}{_OTHER_COUNTER[m[2]]}{m[3]}",
        _ORDERING,
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--each", type=int, default=3, help="places to try for each kernel and fault")
    args = parser.parse_args()
    outcomes: dict[str, Counter[str]] = {name: Counter() for name in FAULTS}
    for path in sorted(args.folder.glob("*.s")):
        launch = parse_launch(json.loads(path.with_suffix(".json").read_text()), path.name)
        for name, fault in FAULTS.items():
            mutants = list(fault.mutants(path.read_text()))
            for line, text in random.Random(0).sample(mutants, min(args.each, len(mutants))):
                findings = audit(text, launch).findings
                kind = findings[0].kind if findings else "harmless"
                outcomes[name][kind] += 1
                if kind not in fault.kinds:
                    print(f"{path.name}:{line}: {name}: {kind}", flush=True)
    for name, kinds in outcomes.items():
        print(f"{name}: {', '.join(f'{count} {kind}' for kind, count in kinds.most_common())}")
    return int(any(kinds.keys() - FAULTS[name].kinds - {"harmless"} for name, kinds in outcomes.items()))


if __name__ == "__main__":
    raise SystemExit(main())
