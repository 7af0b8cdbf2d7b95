"""Derives where each tensor lies in LDS, how many buffers there are, and how they are swapped."""

from __future__ import annotations

from ldsproof.inputs.tensile.draft import OPERANDS, Draft, SourceKind
from ldsproof.inputs.tensile.epilogue import allocated_bytes, occupancy_bytes
from ldsproof.inputs.tensile.keys import TENSORS
from ldsproof.model.rounding import ceil_div, round_up
from ldsproof.model.schemes.datatypes import DataType

PLACEMENT_KEYS = (
    "LdsOffsetA_Blk",
    *(stem + tensor for stem in ("LdsOffset", "LdsNumElementsAligned") for tensor in TENSORS),
)
_SEGMENT_BYTES = 2**16
_SMALL_LDS_BYTES = 2**15
_MANY_RESULT_BYTES = 2**17
_ORDER = ("A", "MXSA", "MXSB", "Metadata", "B")
_ONE_BUFFER_ORDER = ("A", "MXSA", "B", "MXSB", "Metadata")


def padded_bytes(draft: Draft, tensor: str, pad: int, block: int) -> int:
    if not draft.in_lds(tensor):
        return 0
    bits, elements = draft.lds_bits(tensor), draft.elements(tensor)
    if block:
        return elements * bits * (8 * block + pad * bits) // (64 * block)
    lines = draft.rows(tensor) if draft["UnrollMajorLDS" + tensor] else draft["_DepthU" + tensor]
    return ceil_div((elements + lines * pad) * bits, 8)


def aligned_bytes(draft: Draft, tensor: str, pad: int, block: int) -> int:
    bits = draft.operand_bits(draft.operand_of(tensor))
    alignment = 64 if bits == 6 else 2048 // bits
    if tensor == "Metadata":
        # Metadata is counted in the operand's elements, and so aligned to that many of them.
        alignment = max(1, alignment * bits // 8)
    return round_up(padded_bytes(draft, tensor, pad, block), alignment)


def derive_placement(draft: Draft) -> None:
    used = {}
    for tensor in draft.tensors:
        padding = draft["LdsPad" + tensor], draft["LdsBlockSizePerPad" + tensor]
        used[tensor] = padded_bytes(draft, tensor, *padding)
        draft.setdefault("LdsNumElementsAligned" + tensor, aligned_bytes(draft, tensor, *padding))
    _interleave_segments(draft, used)
    offsets = _offsets(draft, _ORDER)
    span, end = _extent(draft, offsets, used)
    _buffers(draft, span, end)
    if draft["1LDSBuffer"]:
        offsets = _offsets(draft, _ONE_BUFFER_ORDER)
        span, end = _extent(draft, offsets, used)
        end = end if draft["Sparse"] and draft.in_lds("Metadata") else span
    draft.update({"LdsOffset" + tensor: offset for tensor, offset in offsets.items()})
    if "LdsNumBytes" not in draft:
        draft["LdsNumBytes"] = allocated_bytes(
            draft, (draft["NumLdsBlk"] - 1) * draft["LdsOffsetA_Blk"] + end
        )
    _pointer_swap(draft)


def _offsets(draft: Draft, order: tuple[str, ...]) -> dict[str, int]:
    offsets, free, tensors = {}, 0, draft.tensors
    if interleave := draft["LDSSegInterleaveOffsets"]:
        offsets = {"A": draft["LdsOffsetA"], "B": draft.get("LdsOffsetB", interleave.get("ldsBaseB", 0))}
        free = _interleaved_end(draft, offsets["B"])
    for tensor in order:
        if tensor in tensors and tensor not in offsets:
            offsets[tensor] = draft.get("LdsOffset" + tensor, free)
            free = offsets[tensor] + draft["LdsNumElementsAligned" + tensor]
    return offsets


def _interleaved_end(draft: Draft, offset_b: int) -> int:
    stride = draft["LDSSegInterleaveOffsets"].get("writeStrideBytes", 0)
    return int(offset_b + stride + draft["LdsNumElementsAlignedB"] // 2)


def _extent(draft: Draft, offsets: dict[str, int], used: dict[str, int]) -> tuple[int, int]:
    """The end of one buffer, with and without the alignment of its last tensor."""
    span = max(offset + draft["LdsNumElementsAligned" + tensor] for tensor, offset in offsets.items())
    end = max(offset + used[tensor] for tensor, offset in offsets.items())
    interleaved = _interleaved_end(draft, offsets["B"]) if draft["LDSSegInterleaveOffsets"] else 0
    return max(span, interleaved), max(end, interleaved)


def _buffers(draft: Draft, span: int, end: int) -> None:
    """Two buffers lie a power of two apart, so that XOR swaps them; if that is too far, they are packed."""
    capacity, prefetch = draft.target.lds_bytes, draft["PrefetchGlobalRead"]
    count = draft.get("NumLdsBlk") or _buffer_count(draft, span)
    rounded = 1 << max(0, span - 1).bit_length()
    if count == 2 and prefetch and "LdsOffsetA_Blk" not in draft and _may_pack(draft):
        draft.setdefault("StoreSwapAddr", span + rounded > capacity)
    stride = span if count > 2 or draft["StoreSwapAddr"] else rounded
    stride = draft.setdefault("LdsOffsetA_Blk", stride if prefetch else 0)
    if draft.asks_to_choose("1LDSBuffer") and "1LDSBuffer" not in draft:
        draft["1LDSBuffer"] = int(count <= 2 and _prefers_one_buffer(draft, stride + end))
    elif draft.origin is SourceKind.CONFIGURATION and "1LDSBuffer" not in draft:
        is_open = not draft.stated.keys() & {
            "NumLdsBlk",
            "LdsOffsetA_Blk",
            "StoreSwapAddr",
            "ExpandPointerSwap",
        }
        draft["1LDSBuffer"] = int(count == 1 or (is_open and count == 2 and stride + end > capacity))
        if draft["1LDSBuffer"] and count == 2:
            draft.notes.append("two buffers do not fit LDS, so there is one")
    is_single = draft.setdefault("1LDSBuffer", 0) or not prefetch
    draft["NumLdsBlk"] = 1 if is_single else count
    if is_single or "StoreSwapAddr" not in draft:
        draft.overrule("StoreSwapAddr", False)


def _buffer_count(draft: Draft, span: int) -> int:
    prefetch = int(draft["PrefetchGlobalRead"])
    is_direct = draft["DirectToLdsA"] and draft["DirectToLdsB"]
    wants_spare = draft["DtlPlusLdsBuf"] or (draft.asks_to_choose("DtlPlusLdsBuf") and prefetch > 2)
    if wants_spare and is_direct and prefetch >= 2 and (prefetch + 1) * span <= draft.target.lds_bytes:
        return prefetch + 1
    return max(2, prefetch)


def _may_pack(draft: Draft) -> bool:
    if draft.origin is SourceKind.CONFIGURATION or draft.target.name == "gfx1250":
        return True
    may_choose_one = draft.asks_to_choose("1LDSBuffer") and not _loads_directly(draft)
    return not draft.follows_2024 and draft["PrefetchGlobalRead"] == 2 and not may_choose_one


def _loads_directly(draft: Draft) -> bool:
    return bool(draft["DirectToLdsA"] or draft["DirectToLdsB"])


def _prefers_one_buffer(draft: Draft, two_buffer_bytes: int) -> bool:
    """One buffer pays only where LDS, rather than the result registers, limits occupancy."""
    if _loads_directly(draft):
        return False
    result_bytes = draft["MacroTile0"] * draft["MacroTile1"] * draft.type_bytes("ComputeDataType")
    if result_bytes > _MANY_RESULT_BYTES:
        return two_buffer_bytes > draft.target.lds_bytes
    return two_buffer_bytes > max(occupancy_bytes(draft), _SMALL_LDS_BYTES)


def _pointer_swap(draft: Draft) -> None:
    """ExpandPointerSwap unrolls the loop so that the buffer is chosen by the immediates."""
    prefetch = draft["PrefetchGlobalRead"]
    is_double = draft["DataType"] in (DataType.D, DataType.Z)
    allows_deep = draft["Sparse"] or (is_double and draft.in_lds("A") and draft.in_lds("B"))
    is_possible = draft["BufferLoad"] and (prefetch == 1 or (prefetch > 1 and allows_deep))
    draft.overrule("ExpandPointerSwap", bool(is_possible and draft.get("ExpandPointerSwap", draft.is_fork)))


def _interleave_segments(draft: Draft, used: dict[str, int]) -> None:
    """Stores the halves as A0 B0 A1 B1, so that the two halves of each operand are in different segments."""
    if "LDSSegInterleaveOffsets" in draft:
        draft.setdefault("LDSSegmentInterleave", 1)
        return
    half_a, half_b = (used[operand] // 2 for operand in OPERANDS)
    start, is_forced = draft["LdsOffsetA"], draft["LDSSegmentInterleave"] > 0
    is_tight = start % _SEGMENT_BYTES + half_a + half_b >= _SEGMENT_BYTES
    is_open = draft.asks_to_choose("LDSSegmentInterleave") or (
        draft.is_fork and "LDSSegmentInterleave" not in draft
    )
    if draft.origin is SourceKind.CONFIGURATION and is_forced:
        applies = True
    elif draft.origin is not SourceKind.LOGIC and (is_forced or is_open) and _suits_interleave(draft):
        applies = is_tight or (is_forced and draft["PrefetchGlobalRead"] == 2)
    else:
        applies = False
    if applies or "LDSSegmentInterleave" in draft.given:
        draft["LDSSegmentInterleave"] = int(applies)
    if applies:
        stride = half_a + half_b if is_tight else _SEGMENT_BYTES - start % _SEGMENT_BYTES
        draft["LDSSegInterleaveOffsets"] = {
            "ldsBaseB": start + half_a,
            "writeStrideBytes": stride,
            "readWaveStride": stride * 8 // draft.lds_bits("A"),
            "footprintPacked": True,
        }


def _suits_interleave(draft: Draft) -> bool:
    if not all(draft[stem + operand] for stem in ("enableTDM", "UnrollMajorLDS") for operand in OPERANDS):
        return False
    if draft["MIWaveGroup"] != [2, 2] or draft["LocalSplitU"] > 1 or draft["Sparse"] or draft["1LDSBuffer"]:
        return False
    steps_a, steps_b = (draft["MIWaveTile"][axis] // draft["VectorWidth" + OPERANDS[axis]] for axis in (0, 1))
    return bool(draft.lds_bits("A") in (4, 8, 16) and steps_a == 1 and (steps_b == 1 or steps_b % 2 == 0))
