"""TensileLite's parameters: their spellings, how missing ones are derived, and which are valid."""

from ldsproof.tensile.draft import Origin
from ldsproof.tensile.resolution import Resolved, resolve

__all__ = ["Origin", "Resolved", "resolve"]
