"""Every TensileLite key that ldsproof knows, and how its value is read."""

from __future__ import annotations

from typing import Any

from ldsproof.inputs.tensile import values
from ldsproof.inputs.tensile.values import integer, integers
from ldsproof.model.schemes.datatypes import DataType
from ldsproof.support.validation import Reader, choice, flag

TENSORS = ("A", "B", "MXSA", "MXSB", "Metadata")

_SIZE = integer(1, 2**14, choose=True)
_WIDTH = integer(1, 128, choose=True)
_BYTES = integer(0, 2**24, choose=True)
_COUNT = integer(0, 2**14, choose=True)
_ANY_INTEGER = integer(-(2**31), 2**31)


def _each(reader: Reader[Any], names: str) -> dict[str, Reader[Any]]:
    return dict.fromkeys(names.split(), reader)


def _per_tensor(stems: str, tensors: tuple[str, ...] = TENSORS) -> str:
    return " ".join(stem + tensor for stem in stems.split() for tensor in tensors)


TYPE_KEYS = ("DataType", "DataTypeA", "DataTypeB", "MacDataTypeA", "MacDataTypeB", "DestDataType")

PROBLEM: dict[str, Reader[Any]] = {
    **dict.fromkeys(TYPE_KEYS, values.data_type),
    **_each(values.data_type, "ComputeDataType F32XdlMathOp DataTypeMXSA DataTypeMXSB"),
    **_each(flag, "TransposeA TransposeB isMixMode HighPrecisionAccumulate " + _per_tensor("TLU")),
    **_each(integer(0, 128), "MXBlockA MXBlockB"),
    "Sparse": integer(0, 2),
    "MetadataLayout": integer(0, 1),
}

# Keys that decide an address, or from which one that does is derived.
LAYOUT: dict[str, Reader[Any]] = {
    **PROBLEM,
    "ISA": values.isa,
    "WavefrontSize": integer(32, 64, choose=True),
    "MatrixInstruction": integers(0, 4, 9),
    "MIBlock": integers(0, 6),
    "WorkGroup": integers(3),
    **_each(integers(0, 2), "MIWaveGroup MIWaveTile ThreadTile"),
    "MacroTile": integers(2, high=2**14),
    **_each(_SIZE, "MatrixInstM MatrixInstN MatrixInstK MatrixInstB MatrixInstBM MatrixInstBN"),
    **_each(_SIZE, "DepthU MacroTile0 MacroTile1 SubGroup0 SubGroup1 ThreadTile0 ThreadTile1"),
    **_each(_SIZE, "NumThreads NumWaves LocalSplitU NumWaveSplitK NumDotElements InnerUnroll numSubTiles"),
    **_each(
        _WIDTH, "VectorWidth VectorWidthA VectorWidthB " + _per_tensor("LocalReadVectorWidth", ("", "A", "B"))
    ),
    **_each(values.load_width, _per_tensor("GlobalReadVectorWidth", ("", "A", "B"))),
    **_each(_COUNT, _per_tensor("VectorWidth GlobalReadVectorWidth", TENSORS[2:])),
    **_each(_COUNT, "LocalReadVectorWidthMXS LocalReadVectorWidthMetadata MIInputPerThread"),
    **_each(_COUNT, _per_tensor("_DepthU MIInputPerThread LSC LSP LVC NumTotalPackedLoads")),
    **_each(_COUNT, _per_tensor("NumLoadsCoalesced NumLoadsPerpendicular")),
    **_each(_COUNT, _per_tensor("LdsPad", ("", *TENSORS))),
    **_each(_BYTES, _per_tensor("LdsBlockSizePerPad", ("", *TENSORS))),
    **_each(_BYTES, "LdsOffsetA_Blk LdsNumBytes LdsNumElements MaxLDS"),
    **_each(_BYTES, _per_tensor("LdsOffset LdsNumElementsAligned")),
    **_each(integer(0, 2), _per_tensor("WaveSeparateGlobalRead")),
    **_each(flag, _per_tensor("UnrollMajorLDS enableLDSTr enableTDM DirectToLds DirectToVgpr")),
    **_each(flag, _per_tensor("UseGeneralizedNLCOne") + " enableGLTrA enableGLTrB HalfPLRA HalfPLRB"),
    **_each(flag, "EnableMatrixInstruction SourceSwap ConvertAfterDS LDSTrInst UseSubtileImpl TDMSplit"),
    **_each(flag, "UseDotInstruction WaveSplitK DirectToVgprSparseMetadata ForceUnrollSubIter"),
    **_each(flag, "UseF32XEmulation UseMFMAF32XEmulation UseDot2F32XEmulation UseDirect32XEmulation"),
    **_each(flag, "ExpandPointerSwap StoreSwapAddr CheckValue1A CheckValue1B"),
    **_each(integer(0, 1, choose=True), "1LDSBuffer DtlPlusLdsBuf TransposeLDSMetadata"),
    **_each(integer(0, 1, choose=True), "UseCustomMainLoopSchedule"),
    **_each(integer(0, 2, choose=True), "TransposeLDS LDSSegmentInterleave"),
    **_each(integer(0, 3), "DirectToLds TDMInst HalfPLR"),
    "TDMIterateMode": integer(0, 3, choose=True),
    "PrefetchGlobalRead": integer(0, 16),
    "NumLdsBlk": integer(1, 17, choose=True),
    "LDSSegInterleaveOffsets": values.byte_offsets,
    "MXScaleFormat": choice(("Auto", "NoSwizzle", "HostPreSwizzle", "InMemorySwizzle")),
    **_each(integer(1, 2**32 - 1), "StrideA0I StrideB1J StridesMXSA StridesMXSB"),
    "CustomKernelName": values.text,
    "Overrides": values.untouched,
}

# Keys that only steer a derived value, make TensileLite reject a fork, or ask for an epilogue.
OTHER: dict[str, Reader[Any]] = {
    **_each(_ANY_INTEGER, "GlobalSplitU StreamK StreamKAtomic StaggerU StaggerUStride ScheduleIterAlg"),
    **_each(_ANY_INTEGER, "PrefetchLocalRead ClusterLocalRead ScheduleLocalWrite NumElementsPerBatchStore"),
    **_each(_ANY_INTEGER, "UnrollLoopSwapGlobalReadOrder UseInstOffsetForGRO InterleaveAlpha"),
    **_each(_ANY_INTEGER, "UseBias UseScaleAlphaVec WorkGroupMapping WorkGroupMappingXCC StaggerUMapping"),
    **_each(_SIZE, "AssertFree0ElementMultiple AssertFree1ElementMultiple AssertSummationElementMultiple"),
    **_each(_SIZE, "MaxOccupancy StoreVectorWidth"),
    "StoreRemapVectorWidth": _COUNT,
    "MaxLdsBuffers": integer(2, 4),  # ours
    "EmitEpilogue": flag,  # ours
    **_each(flag, "BufferLoad BufferStore MIArchVgpr GroupLoadStore ActivationAlt Activation Batched"),
    **_each(flag, "StridedBatched GroupedGemm Gradient UseE UseScaleCD OutputAmaxD StochasticRounding"),
    **_each(flag, "SwizzleTensorA SwizzleTensorB UseGateResidual NoReject"),
    **_each(values.text, "ActivationType BiasSrc UseScaleAB GlobalSplitUAlgorithm MXLoadInst"),
    "GlobalReadPerMfma": values.number,
    "BiasDataTypeList": values.data_types,
}

# Keys that move addresses by a rule that is not modelled. Both rules depend on the sizes of a launch.
NOT_MODELLED = {
    "BAddrInterleave": "interleaves the rows of B among several workgroups",
    "KRingShift": "rotates K by a shift of each workgroup's own, and changes the tail loop",
}

READERS = LAYOUT | OTHER | dict.fromkeys(NOT_MODELLED, flag)


def spelt(key: str, value: object) -> str:
    """A value as a person would write it: a type by its letter, and not by its code."""
    if READERS.get(key) is values.data_type and isinstance(value, int):
        return DataType(value).name
    return str(value).replace(" ", "")


# Older files have one key where newer ones have one for A and one for B.
SHARED_BY_A_AND_B = (
    "VectorWidth",
    "LocalReadVectorWidth",
    "GlobalReadVectorWidth",
    "LdsPad",
    "LdsBlockSizePerPad",
)

# Keys that have no bearing on LDS. They are listed so that none is taken for a misspelt layout key.
_IGNORED = """
    ActivationComputeDataType ActivationFuncCall ActivationFused ActivationHPA ActivationNoGuard AdaptiveGemm
    AdaptiveGemmGSUA AdaptiveGemmNTAB AggressivePerfMode AllowNoFreeDims AssertAIGreaterThanEqual
    AssertAILessThanEqual AssertFree1DivByMT1LowbitGT1 AssertKRingShiftTailWrapOnly AssignedDerivedParameters
    AssignedProblemIndependentDerivedParameters AtomicAddC BaseName BetaOnlyUseBias CUCount CUOccupancy
    CheckDimOverflow CheckTensorDimAsserts ClusterBarrier ClusterDim CodeObjectVersion CompactLoopStore
    ComplexConjugateA ComplexConjugateB CustomKernel DataTypeAmaxD DataTypeE DataTypeMetadata DebugStreamK
    DepthULdsDivisor EdgeType EnableF32XdlMathOp ExpertSchedulingMode ExtraLatencyForLR ExtraMiLatencyLeft
    ForceDisableShadowInit GlobalSplitUCoalesced GlobalSplitUSummationAssignmentRoundRobin
    GlobalSplitUWorkGroupMappingRoundRobin GlobalWriteVectorWidth Index0 Index1 IndexAssignmentsLD IndexUnroll
    IndexUnrollM IndicesBatch IndicesFree IndicesSummation InternalSupportParams Kernel KernelLanguage
    KernelNameMin LdcEqualsLdd LdsBytesNoAmax LdsInitCVgprs LdsOffsetBias LdsOffsetBiasGSU LdsOffsetBiasNonGSU
    LocalReadVectorWidthMXSA LocalReadVectorWidthMXSB LocalSplitUReuseLDS LocalWritePerMfma LoopIters
    LoopUnroll MFMA_BF16_1K MIOutputVectorWidth MIRegPerOut MagicDivAlg MathClocksUnrolledLoop MaxVgprNumber
    MbskPrefetchMethod MfmaInitCVgprs MinGRIncPerMfma MinVgprNumber NoLdsWriteCode NoTailLoop NonTemporal
    NonTemporalC NonTemporalD NonTemporalE NonTemporalGate NonTemporalWS NumElementsPerThread
    NumGlobalWriteVectorsPerThread NumIndicesBatch NumIndicesC NumIndicesFree NumIndicesLD NumIndicesSummation
    NumMbskPrefetchElements OperationType OptNoLoadLoop PackedC0IdxChars PackedC0IndicesX PackedC1IdxChars
    PackedC1IndicesX PerformanceSyncLocation PerformanceWaitCount PerformanceWaitLocation
    PrefetchAcrossPersistent PrefetchGL2 PreloadKernArgs SFCWGM ScheduleGlobalRead SetConstStrideBias
    SilentHighPrecisionAccumulate SolutionIndex SolutionNameMin SpaceFillingAlgo SparseA
    StorePriorityOpt StoreSyncOpt StreamKFixupTreeReduction StreamKForceDPOnly StreamKWorkStealing
    StreamKXCCMapping SupportUserArgs SuppressNoLoadLoop SwInstructionPrefetch SwapGlobalReadOrder
    SynchronizerSizeCheck TailloopInNll Tensor0 Tensor1 TileA TileAwareSelection TileB TotalIndices
    TotalVgprNumber Use64bShadowLimit Use64bShadowLimitMX UseBeta UseInitialStridesAB UseInitialStridesCD
    UsePLRPack UseSgprForGRO Valid VectorAtomicWidth VectorStore WorkGroupMappingType
    WorkGroupMappingXCCGroup WorkGroupReduction WorkspaceCheck _DepthU _DepthULds
    _GlobalAccumulation _UseSgprForGRO _VectorStore _WorkspaceSizePerElemBias _WorkspaceSizePerElemC
    _staggerStrideShift
"""
_IGNORED_PER_TENSOR = """
    GuaranteeNoPartial Index01 IndexAssignments IndexUnroll LocalWriteUseSgpr MirrorDims NonTemporal
    SetConstStride ThreadSeparateGlobalRead _DepthULds
"""
# These describe the layout, but TensileLite derives them from other keys whatever they are set to.
FOLLOWING = frozenset(
    [
        *_per_tensor("LVP MIWaveTile MacroTile NumLoads SubGroup ThreadTile ldsNumBytes").split(),
        *(f"LdsOffset{tensor}_Blk" for tensor in TENSORS[1:]),
    ]
)
IGNORED = FOLLOWING.union(
    _IGNORED.split(),
    _per_tensor(_IGNORED_PER_TENSOR).split(),
    _per_tensor("NonVolatile TemporalHint", ("", "C", "D", "E", "WS", *TENSORS)).split(),
)

# What each of these keys asks of the kernel is not implemented by an emitted kernel.
_NOT_EMITTED = """
    Activation ActivationType GlobalSplitU Gradient GroupedGemm OutputAmaxD StochasticRounding StreamK
    SwizzleTensorA SwizzleTensorB UseBias UseE UseGateResidual UseScaleAB UseScaleAlphaVec UseScaleCD
"""
NOT_EMITTED = tuple(_NOT_EMITTED.split())
