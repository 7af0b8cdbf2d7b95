"""For how many of the conflicting solutions of TensileLite logic files `solve` finds fewer conflicts.

    python -m benchmarks.solve_library FILES_OR_FOLDERS...

Each answer is then checked without the search: the logic file is written again with the new pads, read
back and proved, and the conflict cycles of each solution must be the ones that `solve` reported.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from ldsproof.inputs import find_files, read_problems
from ldsproof.pipeline import ProofSettings, judge
from ldsproof.prove import Status
from ldsproof.solve import Answer, solve_problems
from ldsproof.solve.library import repadded_logic
from ldsproof.support.saving import write_document


def disagreements(file: Path, answers: list[Answer]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        rewritten = Path(folder, file.name)
        write_document(rewritten, repadded_logic(str(file), answers))
        problems = list(read_problems(rewritten))
    count = 0
    for problem, answer in zip(problems, answers, strict=True):
        if answer.keys:
            verdict = judge(problem, ProofSettings(max_ways=None))
            cycles = verdict.report.conflict_cycles
            if verdict.status is not Status.PROVED or cycles != answer.after.report.conflict_cycles:
                print(f"{answer.before.id}: read back, it is {verdict.status} with {cycles} conflict cycles")
                count += 1
    return count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+")
    totals: Counter[str] = Counter()
    for file in find_files(parser.parse_args().paths):
        answers = list(solve_problems(read_problems(file)))
        conflicting = [answer for answer in answers if answer.before.report.conflict_cycles]
        totals.update(
            {
                "solutions": len(answers),
                "with conflicts": len(conflicting),
                "with fewer conflicts after solve": sum(answer.improved for answer in conflicting),
                "with none left": sum(answer.status is Status.PROVED for answer in conflicting),
                "conflict cycles before": sum(answer.before.report.conflict_cycles for answer in answers),
                "conflict cycles after": sum(answer.after.report.conflict_cycles for answer in answers),
                "answers that differ when read back": disagreements(file, answers),
            }
        )
    for name, count in totals.items():
        print(f"{count:7} {name}")
    return int(totals["answers that differ when read back"] > 0)


if __name__ == "__main__":
    sys.exit(main())
