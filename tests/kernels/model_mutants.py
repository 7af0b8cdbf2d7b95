"""One changed constant or operator in the model's own formulas for tails and edges, which emitter and prover
share. A kernel that is proved all the same must run right.

`python -m tests.kernels.model_mutants [EVERY]` tries each EVERYth change.
"""

import ast
import inspect
import sys
import textwrap
from collections import Counter
from contextlib import contextmanager
from copy import deepcopy
from functools import cache, cached_property

from benchmarks.kernels import ragged_size
from ldsproof import api
from ldsproof.emit import emit_kernel
from ldsproof.errors import InputError, Unsupported
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.gemm.workgroup import Gemm
from tests.classic.support import layout_of
from tests.kernels.epilogues import configuration
from tests.kernels.mutants import LAYOUTS, status_of
from tests.kernels.support import run, subtile, wrong_findings

_TILE = {"row": "lane // 2", "k": "16 * (lane % 2) + 8 * n", "repeat": {"n": 2}}
_USE = {"matrix": "v_wmma_f32_16x16x32_f16", "tile_row": 0, "tile_k": 0}
ASYNC = {
    "target": "gfx1250",
    "threads": 32,
    "tensors": {
        name: {
            "dtype": "f16",
            "write": {"instruction": "global_load_async_to_lds_b128", **_TILE, "address": address},
            "read": {"instruction": "ds_load_b128", **_USE, "address": address},
        }
        for name, address in (("A", "64 * row + 2 * k"), ("B", "1024 + 64 * row + 2 * k"))
    },
}
KERNELS = {
    **{name: LAYOUTS[name] for name in ("gfx950-bf16-out", "gfx1250", "gfx1250-tail", "split", "stores")},
    "scales": lambda: subtile(types="fp4", tiles=(2, 2), waves=(1, 1), depth=256, scaled=True),
    "async": lambda: api.load(ASYNC).spec.build(),
    "parts": lambda: layout_of(configuration("split", "gfx950")),
}
# The functions, and the kernels that use them.
FORMULAS = {
    (Stream, "lead k_left origin _extent _size needs_tail_mask"): ("stores", "scales", "gfx1250-tail"),
    (Stream, "_mask_of"): ("gfx950-bf16-out", "gfx1250-tail"),
    (Stream, "copy"): ("gfx1250", "gfx1250-tail"),
    (Stream, "loading_lanes"): ("async",),
    (Gemm, "first_row _rows_left loops tail_runs _output_descriptor"): ("gfx950-bf16-out",),
    (Gemm, "_wide_rows reach store_offsets output_offsets _offset_along"): ("gfx950-bf16-out", "split"),
    (Gemm, "vector_descriptor vector_offset _in_first_part ignores_c _magnitude"): ("parts",),
}
OTHER = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.FloorDiv: ast.Mult, ast.Mod: ast.FloorDiv},
    **{ast.Lt: ast.LtE, ast.BitOr: ast.BitAnd, ast.BitXor: ast.BitOr, ast.And: ast.Or, ast.Or: ast.And},
}


def _change(node):
    """Changes the node in place, if it can be."""
    if isinstance(node, ast.Constant) and type(node.value) is int:
        node.value += 1
    elif isinstance(node, ast.BinOp | ast.BoolOp) and type(node.op) in OTHER:
        node.op = OTHER[type(node.op)]()
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in OTHER:
        node.ops[0] = OTHER[type(node.ops[0])]()
    elif isinstance(node, ast.Name) and node.id in ("minimum", "maximum"):
        node.id = "minimum" if node.id == "maximum" else "maximum"
    elif isinstance(node, ast.Return):
        node.value = ast.BinOp(node.value, ast.Add(), ast.Constant(1))
    else:
        return False
    return True


def mutants():
    """The class, the changed function's tree, and the kernels to try."""
    for (owner, names), kernels in FORMULAS.items():
        for name in names.split():
            function = vars(owner)[name]
            source = inspect.getsource(function.func if isinstance(function, cached_property) else function)
            tree = ast.parse(textwrap.dedent(source))
            for position in range(len([*ast.walk(tree)])):
                if _change([*ast.walk(changed := deepcopy(tree))][position]):
                    yield owner, ast.fix_missing_locations(changed), kernels


@contextmanager
def planted(owner, tree):
    name, defined = tree.body[0].name, {}
    exec(compile(tree, "<mutant>", "exec"), vars(sys.modules[owner.__module__]), defined)
    if isinstance(defined[name], cached_property):
        defined[name].__set_name__(owner, name)
    original = vars(owner)[name]
    setattr(owner, name, defined[name])
    try:
        yield
    finally:
        setattr(owner, name, original)


@cache
def _right(name):
    return emit_kernel(KERNELS[name]())


def verdict(owner, tree, name):
    right = _right(name)
    with planted(owner, tree):
        try:
            kernel = emit_kernel(KERNELS[name]())
            status = "same" if kernel.text == right.text else str(status_of(kernel))
        except (InputError, Unsupported, TypeError, ValueError, LookupError, AssertionError, AttributeError):
            return "no kernel"
    if status != "proved":
        return status
    (m, n), depth = kernel.gemm.product.extent, kernel.gemm.product.depth
    sizes = (
        ragged_size(kernel.gemm.product),
        (2, 2, depth // 8 * 5 // 32 * 32 or 1),
        (m + 2, n + 2, 2 * depth),
    )
    return "PROVED BUT WRONG" if any(wrong_findings(run(kernel, size, 2)) for size in sizes) else status


def tally(every=1):
    found = Counter()
    for owner, tree, kernels in [*mutants()][::every]:
        for name in kernels:
            found[status := verdict(owner, tree, name)] += 1
            if status == "PROVED BUT WRONG":
                print(name, ast.unparse(tree), sep="\n", flush=True)
    return found


if __name__ == "__main__":
    print(result := tally(*map(int, sys.argv[1:])))
    sys.exit("PROVED BUT WRONG" in result)
