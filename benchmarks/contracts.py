"""What the benchmarks of proofs under contracts share."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ldsproof import api


def with_formulas(launch: dict[str, Any], parameters: dict[str, dict[str, int]]) -> dict[str, Any]:
    """A contract, from a launch that has formulas for numbers."""
    return {"parameters": parameters, **json.loads(json.dumps(launch, default=str))}


def prove_all(cases: Iterable[tuple[Path, dict[str, Any]]], timeout: float = 600) -> None:
    """Prints each verdict with its time and what stands in the way, and then their tally."""
    tally = Counter[str]()
    for path, contract in cases:
        start = time.perf_counter()
        [verdict] = api.prove_files(path, launch=contract, max_ways=None, cache=False, timeout=timeout)
        tally[str(verdict.status)] += 1
        print(f"{verdict.status} {path.parent.name}/{path.name[:72]}: {time.perf_counter() - start:.0f} s")
        print(*(f"    {line[:400]}\n" for line in verdict.failures), sep="", end="", flush=True)
    print(", ".join(f"{count} {status}" for status, count in tally.most_common()))
