"""Finds a real LLVM 22 or later and has it assemble, link, expand and disassemble AMDGPU code."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NoReturn

from ldsproof.errors import InputError, Unsupported
from ldsproof.support.text import decode_text

OLDEST_VERSION = 22
_TRIPLE = "amdgcn-amd-amdhsa"
_SUFFIXES = ("", *(f"-{version}" for version in range(OLDEST_VERSION, OLDEST_VERSION + 8)))
# What a run of LLVM may take. The text of a few lines can ask for any amount.
MAX_SECONDS, MAX_MEMORY_BYTES, MAX_OUTPUT_BYTES = 60, 1 << 30, 128 << 20
_MESSAGE_BYTES = 1 << 16
# gfx1250 can address half a register, as in v1.h. Newer LLVMs do so by default, and LLVM 22 only if asked.
_HALVES = "+real-true16"
_NAMES_A_HALF = re.compile(r"\bv(?:\d+|\[[^\]\n]{1,200}\])\.[lh]\b")


class ToolchainMissing(Unsupported):
    def __init__(self, purpose: str) -> None:
        super().__init__(
            f"{purpose} needs LLVM {OLDEST_VERSION} or later: put ROCm's llvm/bin on PATH, or "
            "`apt install llvm-22 lld-22`, or `pip install 'ldsproof[llvm]'`"
        )


class AssemblerError(InputError):
    """LLVM rejected the text."""


@dataclass(frozen=True)
class Toolchain:
    """`driver` is llvm-mc if `has_mc`, else clang's built-in assembler, which cannot disassemble."""

    driver: tuple[str, ...]
    linker: tuple[str, ...]
    has_mc: bool

    def assembler(self, target: str, filetype: str, text: str) -> list[str]:
        cpu = [f"-mcpu={target}"] if self.has_mc else ["-target-cpu", target]
        if target == "gfx1250" and _NAMES_A_HALF.search(text):
            cpu += [f"-mattr={_HALVES}"] if self.has_mc else ["-target-feature", _HALVES]
        return [*self.driver, "-triple", _TRIPLE, *cpu, "-filetype", filetype]


def _is_recent(command: Sequence[str]) -> bool:
    try:
        text = subprocess.run([*command, "--version"], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    version = re.search(r"version (\d+)\.", text)
    return version is not None and int(version[1]) >= OLDEST_VERSION


def _places() -> list[tuple[str | None, str]]:
    """Where to look for a tool (None for PATH), and the suffix of its name there."""
    rocm = str(Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "llvm", "bin"))
    return [*((None, suffix) for suffix in _SUFFIXES), (rocm, "")]


def _candidates() -> Iterator[tuple[tuple[str, ...], tuple[str, ...], bool]]:
    for name in ("llvm-mc", "clang"):
        for path, suffix in _places():
            driver, linker = (shutil.which(tool + suffix, path=path) for tool in (name, "ld.lld"))
            if driver and linker:
                yield (driver,), (linker,), name == "llvm-mc"
    if (wheel := importlib.util.find_spec("ziglang")) and wheel.origin:
        binary = shutil.which("zig", path=str(Path(wheel.origin).parent))
        zig = (binary,) if binary else (sys.executable, "-m", "ziglang")
        yield (*zig, "clang"), (*zig, "ld.lld"), False


@cache
def find_toolchain() -> Toolchain | None:
    """LLVM on PATH, then ROCm's, then that of the ziglang wheel."""
    for driver, linker, has_mc in _candidates():
        if _is_recent(driver):
            return Toolchain(driver if has_mc else (*driver, "-cc1as"), linker, has_mc)
    return None


def _require(purpose: str) -> Toolchain:
    toolchain = find_toolchain()
    if toolchain is None:
        raise ToolchainMissing(purpose)
    return toolchain


def _limit(process: int) -> None:
    if sys.platform == "linux":
        import resource

        limits = {resource.RLIMIT_DATA: MAX_MEMORY_BYTES, resource.RLIMIT_FSIZE: MAX_OUTPUT_BYTES}
        for kind, most in {**limits, resource.RLIMIT_CORE: 0}.items():
            with suppress(OSError):  # it has ended already, or has a lower limit
                resource.prlimit(process, kind, (most, most))


def _first_errors(process: subprocess.Popen[bytes]) -> str:
    """A macro may repeat an error for ever, so the run ends soon after the first."""
    assert process.stderr
    message = b""
    while chunk := process.stderr.read(_MESSAGE_BYTES):
        has_failed = b": error: " in message
        message = message[-_MESSAGE_BYTES:] + chunk
        if has_failed:
            process.kill()
            break
    return decode_text(message)


def _run(command: Sequence[str], folder: str, is_limited: bool = False) -> str:
    """Output goes to a file, whose size the system can limit."""
    output, environment = Path(folder, "output.txt"), {**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"}
    with (
        output.open("wb") as out,
        subprocess.Popen(
            command, stdin=DEVNULL, stdout=out, stderr=PIPE, cwd=folder, env=environment
        ) as process,
    ):
        timer = threading.Timer(MAX_SECONDS, process.kill)
        try:
            if is_limited:
                _limit(process.pid)
                timer.start()
            message, status = _first_errors(process), process.wait()
        finally:
            timer.cancel()
            process.kill()
    if status == 0:
        return decode_text(output.read_bytes())
    return _refuse(message, is_limited and (status < 0 or output.stat().st_size >= MAX_OUTPUT_BYTES))


def _refuse(message: str, was_stopped: bool) -> NoReturn:
    if found := re.search(r":(\d+):\d+: error: (.*)\n(.*)", message):
        # Inside a macro, the line that counts is that of the outermost call.
        calls = re.findall(
            r"^kernel\.s:(\d+):\d+: note: while in", message.split(": error: ")[1], re.MULTILINE
        )
        raise AssemblerError(f"{found[2]}: {found[3].strip()[:200]}", f"line {[found[1], *calls][-1]}")
    if was_stopped:
        raise AssemblerError(
            f"LLVM was stopped: the limits of an expansion are {MAX_OUTPUT_BYTES >> 20} MiB of text, "
            f"{MAX_MEMORY_BYTES >> 30} GiB of memory and {MAX_SECONDS} seconds"
        )
    raise AssemblerError(f"LLVM failed: {message.strip()[:500]}")


def assemble(text: str, target: str) -> bytes:
    """A linked code object. The same text and toolchain give the same bytes."""
    toolchain = _require("building a code object")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.s").write_text(text, encoding="utf-8")
        _run([*toolchain.assembler(target, "obj", text), "kernel.s", "-o", "kernel.o"], folder)
        _run([*toolchain.linker, "-shared", "kernel.o", "-o", "kernel.hsaco"], folder)
        return Path(folder, "kernel.hsaco").read_bytes()


def link(relocatable: bytes) -> bytes:
    """The code object that a relocatable one becomes, so that its calls and descriptors have addresses."""
    toolchain = _require("reading a relocatable object")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.o").write_bytes(relocatable)
        _run([*toolchain.linker, "-shared", "-Bsymbolic", "kernel.o", "-o", "kernel.hsaco"], folder)
        return Path(folder, "kernel.hsaco").read_bytes()


@cache
def find_disassembler() -> str | None:
    tools = (shutil.which("llvm-objdump" + suffix, path=path) for path, suffix in _places())
    return next((tool for tool in tools if tool and _is_recent([tool])), None)


def identity() -> str:
    """Tells the tools that are found now from others, for a cache."""
    return repr((find_toolchain(), find_disassembler()))


def disassemble(elf: bytes, target: str) -> str:
    """The listing of llvm-objdump."""
    tool = find_disassembler()
    if tool is None:
        raise Unsupported(
            f"reading machine code needs llvm-objdump {OLDEST_VERSION} or later: put ROCm's llvm/bin on "
            "PATH, or `apt install llvm-22 lld-22`, or `conda install -c conda-forge llvm-tools lld`"
        )
    cpu = [f"--mcpu={target}", *([f"--mattr={_HALVES}"] if target == "gfx1250" else [])]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "code.o").write_bytes(elf)
        return _run([tool, "--disassemble", "--disassemble-zeroes", *cpu, "code.o"], folder)


def print_assembly(text: str, target: str, include_folder: Path) -> str:
    """The text as LLVM prints it, with each instruction's encoding in a comment."""
    toolchain = _require("expanding macros and symbols")
    options = ["-I", str(include_folder.resolve()), "-show-encoding", "kernel.s", "-o", "-"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.s").write_text(text, encoding="utf-8", errors="replace")
        return _run([*toolchain.assembler(target, "asm", text), *options], folder, is_limited=True)
