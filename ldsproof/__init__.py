"""Write the LDS offset formulas of an AMD GEMM kernel once, prove them, and emit the kernel.

The Python API is `ldsproof.api`. It is loaded on first use, since it needs NumPy and SymPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ldsproof.errors import InputError, Unsupported

if TYPE_CHECKING:
    from ldsproof import api
    from ldsproof.api import assert_proved

__version__ = "0.1.0"
__all__ = ["InputError", "Unsupported", "api", "assert_proved"]


def __getattr__(name: str) -> Any:
    if name not in ("api", "assert_proved"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.api")
    return module if name == "api" else module.assert_proved
