import gc
import os
import re

import pytest
from hypothesis import settings

# As the command line does for itself: looking for garbage among formulas takes a sixth of the time, and
# the idle threads of BLAS spin on the cores that other workers need.
gc.set_threshold(100_000)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

# .ci/run installs all else. Debian has no actionlint.
_FOR_WANT_OF_A_PROGRAM = re.compile(
    r"(?<!actionlint is not )installed|llvm|-22|could not import", re.IGNORECASE
)


def _fail_if_not_installed(report):
    is_strict = os.environ.get("LDSPROOF_NO_SKIPS") and isinstance(report.longrepr, tuple)
    if is_strict and report.skipped and _FOR_WANT_OF_A_PROGRAM.search(reason := report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"{reason}, but .ci/run should have installed it"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_not_installed((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_not_installed((yield))
