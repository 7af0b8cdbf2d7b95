"""Turns machine code into instructions with LLVM's disassembler."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from ldsproof.asm import llvm

_ROW = re.compile(r"^\t(.*?) *// ([0-9A-F]{12}):((?: [0-9A-F]{2,8}\b)+)(.*)", re.MULTILINE)
_COMMENT = re.compile(r" ?/\*.*?\*/")
_MACHINES = {"gfx942": 0x54C, "gfx950": 0x54F, "gfx1250": 0x549}  # the flags of an ELF header
_TDM = (0xD031_0000, 0xD031_4000)  # tensor_load_to_lds, tensor_store_from_lds
_SCALE_PREFIXES, _WMMA_F8F6F4, _WMMA_F4 = (0xCC35, 0xCC3A), 0xCC33, 0xCC88
_SRC2 = 0x1FF << 18


class Row(NamedTuple):
    """`text` is None for a word that is no instruction."""

    offset: int
    size: int
    text: str | None


def disassemble(code: bytes, target: str) -> list[Row]:
    """The instructions of `code`. It ends at the first word that is none, since what follows is a guess."""
    words = list(struct.unpack_from(f"<{len(code) // 4}I", code))
    patches = dict(_patches(words)) if target == "gfx1250" else {}
    while True:
        patched = words.copy()
        for index, replacement in patches.items():
            patched[index : index + len(replacement)] = replacement
        rows = list(_rows(llvm.disassemble(_wrapped(patched, target), target)))
        # A literal can look like the start of such an instruction. It must keep its value.
        starts = {row.offset // 4 for row in rows}
        last = max(starts, default=0) + (rows[-1].size // 4 if rows and rows[-1].text else 0)
        mistaken = min((index for index in patches if index < last and index not in starts), default=None)
        if mistaken is None:
            return rows
        del patches[mistaken]


def _patches(words: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Other assemblers fill unused fields of some gfx1250 encodings in ways that LLVM 22 rejects."""
    for index, word in enumerate(words[:-2]):
        if word in _TDM and not words[index + 1] >> 24:
            yield index, [word | 0x0040_0001, words[index + 1] | 0x7C00_0000]
        elif word >> 16 in _SCALE_PREFIXES and words[index + 2] >> 16 in (_WMMA_F8F6F4, _WMMA_F4):
            scales, product = words[index + 1 : index + 3]
            if product >> 16 == _WMMA_F4:
                product |= 0x4000
            yield index, [word, scales & ~_SRC2 | 0x100 << 18, product]
        elif word >> 16 == _WMMA_F4 and words[index - 2] >> 16 not in _SCALE_PREFIXES:
            yield index, [word | 0x4000]


def _wrapped(words: list[int], target: str) -> bytes:
    """An ELF file with nothing but these words, so that no symbol changes how they are read."""
    names, size = b"\0.text\0.shstrtab\0".ljust(24, b"\0"), 4 * len(words)
    section = struct.Struct("<2I4Q2I2Q")
    sections = (
        bytes(section.size)
        + section.pack(1, 1, 6, 0, 280, size, 0, 0, 4, 0)
        + section.pack(7, 3, 0, 0, 256, len(names), 0, 0, 1, 0)
    )
    identity = b"\x7fELF\x02\x01\x01\x40\x04"
    header = struct.pack("<16s2HI3QI6H", identity, 1, 224, 1, 0, 0, 64, _MACHINES[target], 64, 0, 0, 64, 3, 2)
    return header + sections + names + struct.pack(f"<{len(words)}I", *words)


def _rows(listing: str) -> Iterator[Row]:
    for text, offset, encoding, remark in _ROW.findall(listing):
        if text.startswith(".") or "invalid" in text.lower() or "error" in remark.lower():
            yield Row(int(offset, 16), 4, None)
            return
        yield Row(int(offset, 16), len(encoding) // 9 * 4, _COMMENT.sub("", text) if "/*" in text else text)
