"""Small kernels with each part of an epilogue, and faults to seed in them."""

import re
from functools import cache

from ldsproof.emit import emit_kernel
from ldsproof.model.reals import ACTIVATIONS
from tests.classic.configurations import BYTE_K, HALF_K, matrix
from tests.classic.support import layout_of
from tests.kernels.support import positions, with_line

SCALES = {"UseScaleAlphaVec": 1, "UseScaleAB": "Vector", "UseScaleCD": True}
FEATURES = {
    "all": {**SCALES, "UseBias": 1, "ActivationType": "gelu", "DestDataType": "B"},
    "fp8": {"UseBias": 2, "BiasDataTypeList": ["H"], "ActivationType": "leakyrelu", "DestDataType": "F8"},
    "bf8": {"UseScaleAlphaVec": 2, "UseBias": 2, "BiasDataTypeList": ["B"], "DestDataType": "B8"},
    "i8": {"DataType": "I8", "UseScaleAB": "Scalar", "ActivationType": "relu", "DestDataType": "I8"},
    "i32": {"DataType": "I8", "UseBias": 1},
    "shared-tile": {"UseBias": 2, "LocalSplitU": 2, "DestDataType": "H"},
    "split": {"GlobalSplitU": 4, "UseBias": 2, "UseScaleCD": True},
    **{name: {"Activation": True, "ActivationType": name, "UseScaleAB": "Scalar"} for name in ACTIVATIONS},
}
# A feature; what the edited line has, and how it starts; a pattern, and what replaces it.
FAULTS = {
    "bias index": ("all", "bias.offset", "buffer_load", "offen$", "offen offset:4"),
    "scale index": ("bf8", "scaleAlpha.offset", "buffer_load", r" offset:4\b", ""),
    "maximum for product": ("all", "v_mul_f32", "", "v_mul_f32", "v_max_f32"),
    "constant": ("all", "0x3d372713", "", "0x3d372713", "0x3d472713"),
    "no reciprocal": ("all", "v_rcp_f32", "", "v_rcp_f32", "v_mov_b32"),
    "no clamp": ("fp8", "v_minimum3_f32", "", r"v_minimum3_f32 (\w+, \w+).*", r"v_mov_b32 \1"),
    "limit": ("fp8", "0x43e00000", "", "0x43e00000", "0x43700000"),
    "comparison": ("fp8", "v_cmp_gt_f32", "", "_gt_", "_lt_"),
    "truncation": ("i8", "v_rndne_f32", "", "v_rndne_f32", "v_mov_b32"),
    "store for sum": ("split", "buffer_atomic_add_f32", "", "atomic_add_f32(.*offen).*", r"store_dword\1"),
    "one part": ("split", "s_and_b32", "", ", 3$", ", 2"),
    "unsigned C": ("i8", "v_bfe_i32", "", "_i32", "_u32"),
}


def configuration(name, target):
    keys = {"DataType": "H", **FEATURES[name]}
    depth = (BYTE_K if keys["DataType"] == "I8" else HALF_K)[target]
    shape = matrix(keys["DataType"], depth, tiles=(1, 2), waves=(1, 1), ISA=target)
    return {**shape, "EmitEpilogue": True, **keys}


@cache
def kernel_of(name, target):
    return emit_kernel(layout_of(configuration(name, target)))


def seeded(fault, target):
    name, marked, start, old, new = FAULTS[fault]
    kernel = kernel_of(name, target)
    lines = ((n, kernel.code[n].text) for n in positions(kernel, marked))
    position, text = next(pair for pair in lines if pair[1].startswith(start) and re.search(old, pair[1]))
    return with_line(kernel, position, re.sub(old, new, text))
