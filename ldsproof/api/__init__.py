"""Everything that the command line does, as functions. docs/api.md has examples.

An input is a path, a mapping in the form of a configuration or a layout file, or what `load` returned.
In a mapping, a formula may be text, a plain Python function or a SymPy expression. Bad input raises
`InputError`; where no verdict can say so, input outside the model raises `Unsupported`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ldsproof.api.auditing import *  # noqa: F403
    from ldsproof.api.building import *  # noqa: F403
    from ldsproof.api.calling import *  # noqa: F403
    from ldsproof.api.choosing import *  # noqa: F403
    from ldsproof.api.estimating import *  # noqa: F403
    from ldsproof.api.gating import *  # noqa: F403
    from ldsproof.api.launches import *  # noqa: F403
    from ldsproof.api.layouts import *  # noqa: F403
    from ldsproof.api.lifting import *  # noqa: F403
    from ldsproof.api.loading import *  # noqa: F403
    from ldsproof.api.proving import *  # noqa: F403
    from ldsproof.api.reporting import *  # noqa: F403
    from ldsproof.api.solving import *  # noqa: F403
    from ldsproof.api.symbolic import *  # noqa: F403

# A module is loaded when one of its names is first used: imports are half the time of one proof.
_NAMES = {
    "auditing": "Audit audit audit_kernels",
    "launches": "launch",
    "building": "Build Request Size emit run",
    "calling": "HipError Launcher",
    "choosing": "Choice choose",
    "estimating": "Estimate estimate",
    "gating": "Compared Comparison Locked check compare lock",
    "layouts": "banks offsets",
    "lifting": "Lifted lift",
    "loading": "File InputError Problem Source Status Unsupported load",
    "proving": "NotProved Verdict assert_proved iter_verdicts prove prove_files",
    "reporting": "Drawn report",
    "solving": "Answer solve solve_files",
    "symbolic": "BitAnd BitOr BitXor Bounded FloorDiv IsEqual IsLess Larger Plus PowerOfTwo Remainder Select "
    "Smaller Times formulas",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
