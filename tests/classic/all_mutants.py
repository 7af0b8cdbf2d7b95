"""Changes each constant and operator of the classic formulas in turn, for every feature and target.

    python -m tests.classic.all_mutants [--every N]

A mutant that still proves is emitted and run on the emulator, and must give the right product.
"""

from __future__ import annotations

import argparse
from collections import Counter

from ldsproof.errors import Unsupported
from tests.classic.configurations import CONFIGURATIONS
from tests.classic.support import layout_of
from tests.mutation import refutations


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth mutant")
    every = parser.parse_args().every
    totals: Counter[str] = Counter()
    for name, configuration in CONFIGURATIONS.items():
        try:
            kinds = refutations(layout_of(configuration), every)
        except (AssertionError, Unsupported) as error:
            totals["configurations that FAILED"] += 1
            print(f"{name}: {type(error).__name__}: {error}", flush=True)
            continue
        totals["configurations"] += 1
        totals.update("mutants refuted" if found else "mutants proved, and run right" for found in kinds)
    for what, count in sorted(totals.items()):
        print(f"{count:7} {what}")
    return int("configurations that FAILED" in totals)


if __name__ == "__main__":
    raise SystemExit(main())
