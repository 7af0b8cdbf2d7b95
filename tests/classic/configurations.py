"""One small configuration for each feature of the classic scheme, on each target that has it."""

ALL = ("gfx942", "gfx950", "gfx1250")
GFX9 = ("gfx942", "gfx950")
TN = {"TransposeA": True, "TransposeB": False}
NT = {"TransposeA": False, "TransposeB": True}
NN = {"TransposeA": False, "TransposeB": False}
TT = {"TransposeA": True, "TransposeB": True}
HALF_K = {"gfx942": 16, "gfx950": 32, "gfx1250": 32}
BYTE_K = {"gfx942": 32, "gfx950": 32, "gfx1250": 64}
SCALES = {"MXBlockA": 32, "MXBlockB": 32}
PACKED = {"DirectToLds": 1, "UseGeneralizedNLCOneA": True, "UseGeneralizedNLCOneB": True}


def matrix(dtype, k, steps=2, tiles=(2, 2), waves=(2, 1), shape=(16, 16), blocks=(1, 1), **keys):
    instruction = [*shape, k, *blocks, *tiles, *waves]
    return {"DataType": dtype, **TN, "MatrixInstruction": instruction, "DepthU": steps * k, **keys}


def half(target, **keys):
    return matrix("H", HALF_K[target], **keys)


def valu(dtype, group=(8, 8, 1), **keys):
    return {"DataType": dtype, **NT, "ThreadTile": [2, 4], "WorkGroup": list(group), "DepthU": 16, **keys}


# name: the targets, and the configuration for each
FEATURES = {
    "valu": (ALL, lambda t: valu("S", VectorWidth=2)),
    "valu-f64": (ALL, lambda t: valu("D", **NN)),
    "valu-split": (ALL, lambda t: valu("S", (8, 8, 2))),
    "dot2": (GFX9, lambda t: valu("H", **TN, UseDotInstruction=True)),
    "dot2-wave-split": (GFX9, lambda t: valu("H", (8, 4, 4), **TN, WaveSplitK=True, InnerUnroll=2)),
    "tn": (ALL, half),
    "nt": (ALL, lambda t: half(t, **NT, VectorWidth=1)),
    "nn": (ALL, lambda t: half(t, **NN)),
    "tt": (ALL, lambda t: half(t, **TT)),
    "f32": (ALL, lambda t: matrix("S", 4, steps=4, **NN)),
    "f64": (GFX9, lambda t: matrix("D", 4, steps=4, **NN)),
    "int8": (ALL, lambda t: matrix("I8", BYTE_K[t], **NN)),
    "fp8-bf8": (ALL, lambda t: matrix("F8B8", BYTE_K[t])),
    "32x32": (GFX9, lambda t: matrix("H", 8, steps=4, shape=(32, 32), tiles=(2, 1))),
    "blocks": (GFX9, lambda t: matrix("H", 4, steps=4, blocks=(4, 2), waves=(1, 2))),
    "blocks-swapped": (GFX9, lambda t: matrix("S", 1, 16, blocks=(4, 2), waves=(1, 1), SourceSwap=True)),
    "source-swap": (ALL, lambda t: half(t, SourceSwap=True)),
    "vector-width": (ALL, lambda t: half(t, **NT, tiles=(4, 2), VectorWidthA=4, VectorWidthB=2)),
    "wide-read": (GFX9, lambda t: matrix("H", 16, steps=4, **NN, LocalReadVectorWidth=8)),
    "wide-read-f32": (("gfx1250",), lambda t: matrix("S", 4, steps=8, LocalReadVectorWidth=4)),
    "transposing-stores": (ALL, lambda t: half(t, **NT, TransposeLDS=2)),
    "row-pad": (ALL, lambda t: half(t, LdsPad=8, LdsBlockSizePerPad=0)),
    "block-pad": (ALL, lambda t: half(t, LdsPad=16, LdsBlockSizePerPad=256)),
    "by-wave": (ALL, lambda t: half(t, steps=4, WaveSeparateGlobalReadA=1, WaveSeparateGlobalReadB=2)),
    "wide-store": (ALL, lambda t: matrix("S", 4, steps=8, GlobalReadVectorWidth=8)),
    "byte-store": (ALL, lambda t: matrix("I8", BYTE_K[t], steps=1, GlobalReadVectorWidth=1)),
    "direct": (GFX9, lambda t: half(t, DirectToLds=1)),
    "direct-coalesced": (GFX9, lambda t: half(t, steps=4, DirectToLds=1, NumLoadsCoalescedA=2, LdsPad=0)),
    "permutation": (GFX9, lambda t: matrix("F8", 32, steps=4, **PACKED)),
    "permutation-transposed": (("gfx950",), lambda t: half(t, **NT, **PACKED, LDSTrInst=True)),
    "rotation": (("gfx950",), lambda t: half(t, **PACKED)),
    "direct-to-vgpr": (ALL, lambda t: half(t, DirectToVgprA=True)),
    "direct-to-vgpr-tile-major": (ALL, lambda t: half(t, **NN, DirectToVgprA=True)),
    "global-transpose": (
        ("gfx1250",),
        lambda t: half(t, **NN, DirectToVgprA=True, enableGLTrA=True, VectorWidthA=1),
    ),
    "local-split": (ALL, lambda t: half(t, steps=4, LocalSplitU=2)),
    "scales": (("gfx950", "gfx1250"), lambda t: matrix("F8", 128, **SCALES)),
    "scales-tile-major": (("gfx950", "gfx1250"), lambda t: matrix("F8", 128, **NT, **SCALES)),
    "scales-swizzled": (
        ("gfx950", "gfx1250"),
        lambda t: matrix("F4", 128, **SCALES, MXScaleFormat="HostPreSwizzle"),
    ),
    "scales-of-16": (("gfx1250",), lambda t: matrix("F4", 128, MXBlockA=16, MXBlockB=16, TDMInst=3)),
    "tile-span": (
        ("gfx1250",),
        lambda t: matrix("F8", 128, **SCALES, MXScaleFormat="InMemorySwizzle", TDMInst=3, VectorWidth=1),
    ),
    "tdm": (("gfx1250",), lambda t: half(t, TDMInst=3)),
    "tdm-split": (("gfx1250",), lambda t: half(t, TDMInst=3, TDMSplit=True)),
    "tdm-long-interval": (
        ("gfx1250",),
        lambda t: half(t, steps=4, TDMInst=3, LdsPad=8, LdsBlockSizePerPad=2048),
    ),
    "segment-interleave": (
        ("gfx1250",),
        lambda t: half(t, waves=(2, 2), TDMInst=3, LDSSegmentInterleave=1, VectorWidthB=1),
    ),
    "sparse-a": (ALL, lambda t: matrix("H", 2 * HALF_K[t], Sparse=1)),
    "sparse-b": (ALL, lambda t: matrix("I8", 2 * BYTE_K[t], **NN, Sparse=2)),
    "metadata-to-vgpr": (
        ALL,
        lambda t: matrix("H", 2 * HALF_K[t], Sparse=1, DirectToVgprSparseMetadata=True),
    ),
    "metadata-transposed": (
        ("gfx1250",),
        lambda t: matrix("H", 64, **NT, Sparse=1, LDSTrInst=True, MetadataLayout=1),
    ),
    "fp8-deep": (("gfx950", "gfx1250"), lambda t: matrix("F8", 128, steps=1)),
    "fp6": (("gfx950", "gfx1250"), lambda t: matrix("F6", 128, steps=1)),
    "fp4": (("gfx950", "gfx1250"), lambda t: matrix("F4", 128)),
    "mixed": (("gfx950", "gfx1250"), lambda t: matrix("F8", 128, steps=1, DataTypeB="F4")),
    "32x16": (("gfx1250",), lambda t: matrix("F4", 128, shape=(32, 16), **SCALES)),
    "xf32": (("gfx942",), lambda t: matrix("S", 8, steps=4, F32XdlMathOp="X")),
    "xf32-emulation": (("gfx950", "gfx1250"), lambda t: matrix("S", 32, steps=1, **NN, F32XdlMathOp="X")),
    "transposed-16": (("gfx950", "gfx1250"), lambda t: half(t, **NT, LDSTrInst=True)),
    "transposed-8": (("gfx1250",), lambda t: matrix("F8", 64, **NT, LDSTrInst=True)),
    "transposed-6": (("gfx1250",), lambda t: matrix("F6", 128, steps=1, **NT, LDSTrInst=True)),
    "transposed-4": (("gfx1250",), lambda t: matrix("F4", 128, steps=1, **NT, LDSTrInst=True)),
    "convert-before": (ALL, lambda t: half(t, DataTypeA="F8")),
    "convert-after": (ALL, lambda t: half(t, **NN, DataTypeA="F8", ConvertAfterDS=True)),
    "far": (("gfx950", "gfx1250"), lambda t: half(t, steps=8, tiles=(10, 1), waves=(1, 1), VectorWidth=1)),
    "one-buffer": (ALL, lambda t: half(t, **{"1LDSBuffer": 1})),
    "swap-by-xor": (ALL, lambda t: half(t, PrefetchGlobalRead=1)),
    "swap-by-immediate": (ALL, lambda t: half(t, PrefetchGlobalRead=1, ExpandPointerSwap=True)),
    "swap-by-saved-mask": (ALL, lambda t: half(t, PrefetchGlobalRead=2, StoreSwapAddr=True)),
    "three-buffers": (ALL, lambda t: half(t, PrefetchGlobalRead=2, NumLdsBlk=3)),
}

CONFIGURATIONS = {
    f"{name}-{target}": {"ISA": target, **make(target)}
    for name, (targets, make) in FEATURES.items()
    for target in targets
}
