"""The command line. Each command is a module with `configure(parser)` and `execute(args) -> int`,
imported only when it is asked for, so that `--help` needs none of the heavy libraries."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from ldsproof import __version__
from ldsproof.errors import InputError, Unsupported

HOLDS, FAILS, BAD_INPUT, UNDECIDED, INTERRUPTED, PIPE_CLOSED = 0, 1, 2, 3, 130, 141
_OBJECTS_BETWEEN_COLLECTIONS = 400_000

COMMANDS = {
    "prove": "prove kernels, configurations, and logic, benchmark and layout files",
    "emit": "prove a configuration or layout file, then write its kernel",
    "run": "emit a kernel, run it on the emulator and compare with NumPy",
    "formulas": "print the formulas of an input as text, LaTeX, C or Python",
    "offsets": "list the address of each thread in each LDS instruction",
    "banks": "count the bank conflicts of one access",
    "audit": "check anybody's assembly on the emulator",
    "launch": "write a launch file to fill in, from a kernel's metadata",
    "estimate": "estimate a kernel's speed with a cycle model of one compute unit",
    "choose": "choose tile, waves and depth for a problem, by the estimate",
    "solve": "find the cheapest conflict-free swizzle or padding",
    "report": "draw layouts, banks and counterexamples in an HTML page",
    "lock": "record layouts and kernels in a lock file",
    "check": "report what changed since a lock file or a git revision",
}
_EPILOG = """exit codes:
  0  everything asked for holds          2  bad input or usage
  1  refuted, different or regressed     3  undecided: unknown, vacuous or unsupported

`ldsproof COMMAND --help` describes a command."""


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        raise InputError(message)


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="ldsproof",
        description="Prove how AMD GPU kernels use LDS, and emit a GEMM kernel from a layout.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"ldsproof {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose)
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            command.description = module.__doc__
            module.configure(command)
            command.add_argument("--json", action="store_true", help="print one JSON document")
            command.set_defaults(execute=module.execute)
    return parser


def _dispatch(argv: list[str]) -> int:
    parser = _parser(argv[0] if argv else None)
    if not argv:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    try:
        args = parser.parse_args(argv)
    except SystemExit:  # --help or --version has been printed
        code = HOLDS
    else:
        code = args.execute(args)
    sys.stdout.flush()
    return code


def _decline(error: Exception, as_json: bool) -> int:
    from ldsproof.cli.output import print_error, print_json

    if isinstance(error, OSError):  # mostly a full disk: files that are named have errors of their own
        where = error.filename or "the output or a temporary file"
        error = InputError(f"cannot be used: {error.strerror or error}", file=str(where))
    if isinstance(error, InputError):
        code, document = BAD_INPUT, {"status": "error", "errors": [error.to_json()]}
        print_error(f"error: {error}")
    elif isinstance(error, Unsupported):
        code, document = UNDECIDED, {"status": "unsupported", "reason": str(error)}
        print_error(f"unsupported: {error}")
    else:  # Python's own exit code, 1, would read as a refutation
        bug = f"a bug in ldsproof: {error!r}; LDSPROOF_DEBUG=1 shows where"
        reason = "ran out of memory" if isinstance(error, MemoryError) else bug
        code, document = UNDECIDED, {"status": "unknown", "reason": reason}
        print_error(reason)
    with suppress(OSError):
        if as_json:
            print_json(document)
    return code


def _drop_unwritten() -> None:
    """Python would try again as it exits, and then change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _set_up_process() -> None:
    # No command gains from threads in BLAS, and starting them is a good part of importing NumPy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Formulas are many small objects with hardly a cycle: looking for garbage, while they are made and
    # again at exit, would take a fifth of the time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")  # a file name need not fit the terminal's encoding


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. Without `argv`, the process is taken to be ldsproof's own."""
    if argv is None:
        _set_up_process()
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        return _dispatch(arguments)
    except KeyboardInterrupt:
        print("ldsproof: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as in `ldsproof offsets ... | head`
        return PIPE_CLOSED
    except Exception as error:
        if os.environ.get("LDSPROOF_DEBUG") and not isinstance(error, InputError | Unsupported | OSError):
            raise
        return _decline(error, "--json" in arguments)
    finally:
        _drop_unwritten()
