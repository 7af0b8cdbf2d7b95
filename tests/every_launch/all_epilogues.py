"""Each part of an epilogue, on each target: proved twice, assembled, judged by LLVM's passes and run against
NumPy. Then faults are seeded, which neither prover may prove.

python -m tests.every_launch.all_epilogues [--only REGEX]
"""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from ldsproof import api
from ldsproof.emit.contract import contract_document
from tests.kernels.epilogues import FAULTS, FEATURES, configuration, kernel_of, seeded
from tests.kernels.mutants import status_of
from tests.kernels.support import run, wrong_findings
from tests.oracle.judge import additions

TARGETS = ("gfx950", "gfx1250")


def from_bare_text(kernel, folder):
    path = Path(folder, "bare.s")
    path.write_text(re.sub(r"(?m)\s*(//|;).*$", "", kernel.text))
    return api.prove(path, launch=contract_document(kernel), max_ways=None)


def faults_of(name, target, folder):
    kernel = kernel_of(name, target)
    api.emit(configuration(name, target), folder, max_ways=None)
    if not Path(folder, "kernel.hsaco").exists():
        yield "it was not assembled"
    yield from additions(kernel.text, target)
    for size in (None, (16, 64, 200), (5, 7, 0)):
        yield from wrong_findings(run(kernel, size, batch=2))
    yield from from_bare_text(kernel, folder).failures[:1]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", help="those whose name, with its target, matches")
    only, failures = parser.parse_args().only, 0
    for name, target in ((name, target) for name in (*FEATURES, *FAULTS) for target in TARGETS):
        if not re.search(only, f"{name} {target}"):
            continue
        with TemporaryDirectory() as folder:
            if name in FEATURES:
                found = [*map(str, faults_of(name, target, folder))]
                failures += bool(found)
            else:
                kernel = seeded(name, target)
                found = [status_of(kernel), from_bare_text(kernel, folder).status]
                failures += "proved" in found
        print(f"{name} {target}: {', '.join(found)[:600] or 'passed'}", flush=True)
    sys.exit(failures and f"{failures} failed")


if __name__ == "__main__":
    main()
