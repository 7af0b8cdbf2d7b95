"""Sets up .venv in this checkout on first use, then runs a task in it. Needs only Python 3.11 or later.

python3 scripts/dev.py example          prove, emit and run one kernel
python3 scripts/dev.py test [ARGS...]   run the tests; ARGS go to pytest
python3 scripts/dev.py lint             run ruff and mypy
python3 scripts/dev.py setup            only install what those two need
"""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
EXAMPLE = "examples/bf16-256x256x64.yaml"
HAS_LLVM = "import sys, ldsproof.asm.llvm as llvm; sys.exit(llvm.find_toolchain() is None)"


def call(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def install(extra: str) -> None:
    """Once for each extra, and again when pyproject.toml changes."""
    project = (ROOT / "pyproject.toml").read_bytes()
    stamp = VENV / f"installed-{extra}"
    covering = [stamp, VENV / "installed-dev"] if extra == "test" else [stamp]
    if any(each.exists() and each.read_bytes() == project for each in covering):
        return
    print(f"Installing ldsproof[{extra}] into {VENV.name}", flush=True)
    if not (PYTHON.exists() and any(VENV.glob("installed-*"))):
        call(sys.executable, "-m", "venv", VENV)
    call(
        PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".[{extra}]"
    )
    stamp.write_bytes(project)


def example() -> None:
    install("test")
    if subprocess.call([PYTHON, "-c", HAS_LLVM], cwd=ROOT):
        install("llvm")
    for arguments in (["prove"], ["emit", "-o", "out"], ["run", "--size", "300,260,200"]):
        print(f"\n$ ldsproof {arguments[0]} {' '.join([EXAMPLE, *arguments[1:]])}", flush=True)
        call(PYTHON, "-m", "ldsproof", arguments[0], EXAMPLE, *arguments[1:])


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before anything has checked the version)
        sys.exit("ldsproof needs Python 3.11 or later")
    if task == "example":
        example()
    elif task == "test":
        install("test")
        # With worksteal, neighbouring tests stay on one worker, and so share the kernels that they build.
        workers = ("--numprocesses", "auto", "--maxprocesses", "8", "--dist", "worksteal")
        call(PYTHON, "-m", "pytest", *workers, *arguments)
    elif task == "setup":
        install("dev")
    elif task == "lint":
        install("dev")
        for tool in (["ruff", "check"], ["mypy"]):
            call(PYTHON, "-m", *tool)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
