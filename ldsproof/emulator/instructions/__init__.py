"""What each instruction does. Importing a module here enters its rows in the table."""

from ldsproof.emulator.instructions import control, ds, lanes, loads, matrix, packed, scalar, tdm, vector
from ldsproof.emulator.instructions.table import Step, decode

__all__ = ["Step", "control", "decode", "ds", "lanes", "loads", "matrix", "packed", "scalar", "tdm", "vector"]
