"""Small layout files and configurations, as mappings."""

import yaml

from ldsproof import api
from tests.support import EXAMPLES

SUBTILE = {
    "ISA": "gfx950",
    "UseSubtileImpl": True,
    "DataType": "B",
    "TransposeA": True,
    "TransposeB": False,
    "MatrixInstruction": [16, 16, 32, 1, 1, 1, 1, 2, 1],
    "DepthU": 64,
}
CLASSIC = {**SUBTILE, "UseSubtileImpl": False, "LdsPad": 0}
PLAIN = "128 * row + 2 * k"
SWIZZLED = "128 * row + (2 * k ^ 16 * (row & 6))"


def example(name):
    return yaml.safe_load((EXAMPLES / f"layout-{name}.yaml").read_text())


def tensor(address=SWIZZLED, write=(), read=()):
    """32 rows of 64 bf16, stored and read 16 bytes at a time by one wave."""
    store = {
        "instruction": "ds_write_b128",
        "repeat": {"i": 4},
        "row": "8 * i + lane // 8",
        "k": "8 * (lane % 8)",
    }
    load = {
        "instruction": "ds_read_b128",
        "repeat": {"tile": 2, "step": 2},
        "row": "16 * tile + lane % 16",
        "k": "32 * step + 8 * (lane // 16)",
    }
    accesses = {
        "write": {**store, "address": address, **dict(write)},
        "read": {**load, "address": address, **dict(read)},
    }
    return {"dtype": "bf16", **accesses}


def layout(address=SWIZZLED, write=(), read=(), **keys):
    return {"target": "gfx950", "threads": 64, "tensors": {"A": tensor(address, write, read)}, **keys}


def refuted(document):
    """The counterexample of each kind of obligation that fails."""
    verdict = api.prove(document, kernel=False)
    assert verdict.status in ("proved", "refuted"), verdict.failures
    return {result.kind: result.counterexample for result in reversed(verdict.report.failures)}
