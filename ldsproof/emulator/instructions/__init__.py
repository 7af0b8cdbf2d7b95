"""What each instruction does. Importing a module here enters its rows in the table."""

from importlib import import_module

from ldsproof.emulator.instructions.table import Step, decode

for _family in ("control", "converts", "ds", "lanes", "loads", "matrix", "packed", "scalar", "tdm", "vector"):
    import_module(f"{__name__}.{_family}")

__all__ = ["Step", "decode"]
