"""TensileLite's Subtile scheme (`UseSubtileImpl`), with its gaps filled and its faults corrected."""

from ldsproof.model.subtile.spec import SubtileSpec

__all__ = ["SubtileSpec"]
