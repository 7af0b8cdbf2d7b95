"""The gate's inputs as a git revision has them."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ldsproof.asm.magic import KERNEL_SUFFIXES
from ldsproof.errors import InputError
from ldsproof.gate.files import Input, find_inputs, launch_candidates
from ldsproof.gate.lock import GateOptions
from ldsproof.support.files import included_files


def _git(folder: Path, *arguments: str, index: Path | None = None, stdin: bytes = b"") -> bytes:
    # A hook is given the variables of the commit that is under way.
    environment = {name: value for name, value in os.environ.items() if name != "GIT_INDEX_FILE"}
    environment |= {"GIT_LITERAL_PATHSPECS": "1"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, input=stdin, capture_output=True
        )
    except OSError as error:
        raise InputError(f"git cannot be run: {error.strerror}", "--base") from None
    if done.returncode:
        raise InputError(done.stderr.decode(errors="replace").strip().removeprefix("fatal: "), "--base")
    return done.stdout


def _tree(top: Path, revision: str) -> str:
    try:
        return _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}").decode().strip()
    except InputError:
        raise InputError(
            f"{top} has no revision {revision!r}; a shallow clone may need to fetch it", "--base"
        ) from None


@contextmanager
def inputs_at(
    revision: str, paths: Sequence[Path], root: Path, options: GateOptions
) -> Iterator[dict[str, Input]]:
    """The inputs as a revision has them, in a temporary folder. The repository is not touched."""
    first = paths[0].resolve()
    found = _git(first if first.is_dir() else first.parent, "rev-parse", "--show-toplevel")
    top = Path(os.fsdecode(found).rstrip("\n")).resolve()
    for path in paths:
        if not path.resolve().is_relative_to(top):
            raise InputError(f"is outside the repository {top}", "--base", str(path))
    inside = {path: path.resolve().relative_to(top) for path in paths}
    wanted = [
        *inside.values(),
        *(c for p in inside.values() if p.suffix.lower() in KERNEL_SUFFIXES for c in launch_candidates(p)),
    ]
    with tempfile.TemporaryDirectory(prefix="ldsproof-") as folder:
        index, copy = Path(folder, "index"), Path(folder, "tree")
        _git(top, "read-tree", _tree(top, revision), index=index)

        def check_out(relatives: Iterable[Path]) -> None:
            names = _git(top, "ls-files", "-z", "--", *map(str, relatives), index=index)
            _git(top, "checkout-index", "-fz", "--stdin", f"--prefix={copy}/", index=index, stdin=names)

        check_out(wanted)
        places = {}
        for given, relative in inside.items():
            with suppress(InputError):  # the revision does not have it yet
                find_inputs({given: copy / relative}, root, options)
                places[given] = copy / relative
        files = find_inputs(places, root, options)
        asked: set[Path] = set()
        while included := _included(files, copy) - asked:
            check_out(included)
            asked |= included
        yield files


def _included(files: Mapping[str, Input], top: Path) -> set[Path]:
    """What the assembly among these files may include, by its path from `top`."""
    named = (
        path for file in files.values() if file.launch or file.is_proved for path in included_files(file.path)
    )
    paths = (Path(os.path.normpath(path)) for path in named)
    return {path.relative_to(top) for path in paths if path.is_relative_to(top) and not path.exists()}
