"""Picks the kernels of a file that a command is about."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ldsproof.asm.source import KernelName, kernel_names, lacks_target, read_kernels
from ldsproof.audit.fit import processor
from ldsproof.errors import InputError
from ldsproof.support import text


def listed(names: Sequence[KernelName]) -> str:
    several_targets = len({name.target for name in names}) > 1
    shown = [f"{name.symbol} for {name.target}" if several_targets else name.symbol for name in names]
    return text.listed(shown)


def chosen_kernels(
    file: str,
    data: bytes,
    symbol: str | None,
    target: str | None,
    document: Mapping[str, Any],
    launch_file: str,
) -> list[KernelName]:
    """Those that the options pick. Among several, the launch's `kernel` and `target` pick too."""
    wanted_name, wanted_target = (document.get(key) for key in ("kernel", "target"))
    wanted_target = processor(wanted_target) if isinstance(wanted_target, str) else None
    fallback = wanted_target if wanted_target and lacks_target(data) else None
    names = kernel_names(file, target or fallback, data=data)
    if not names or (symbol and symbol not in (name.symbol for name in names)):
        read_kernels(file, symbol, target or fallback, data=data)  # says what is wrong
    if target and processor(target) != processor(names[0].target):
        raise InputError(f"is for {names[0].target}, not for {target}", file=file)
    names = [name for name in names if symbol in (None, name.symbol)]
    names = [name for name in names if processor(name.target) == wanted_target] or names
    if not isinstance(wanted_name, str) or len(names) == 1:
        return names
    if named := [name for name in names if wanted_name in (name.symbol, f"{name.symbol}.kd")]:
        return named
    raise InputError(f"is {wanted_name}, but {file} has {listed(names)}", "kernel", launch_file)
