"""The size suffixes of loads and stores, in the spellings of all targets."""

from __future__ import annotations

from dataclasses import dataclass

from ldsproof.emulator.gang import Gang
from ldsproof.emulator.instructions.operations import sign_extended
from ldsproof.emulator.words import Payload, Word, constant, join

_BYTES = {
    **dict.fromkeys(("byte", "ubyte", "sbyte", "b8", "u8", "i8"), 1),
    **dict.fromkeys(("short", "ushort", "sshort", "b16", "u16", "i16"), 2),
    **{f"dwordx{count}": 4 * count for count in (2, 3, 4, 8, 16)},
    **{f"b{32 * count}": 4 * count for count in (1, 2, 3, 4, 8, 16)},
    "dword": 4,
}
SUFFIX = rf"((?:d16_(?:hi_)?)?(?:{'|'.join(_BYTES)})(?:_d16(?:_hi)?)?)"


@dataclass(frozen=True)
class Width:
    size: int
    is_signed: bool
    is_half: bool
    is_high: bool

    @classmethod
    def of(cls, suffix: str) -> Width:
        tokens = suffix.split("_")
        name = next(token for token in tokens if token in _BYTES)
        return cls(_BYTES[name], name in ("sbyte", "sshort", "i8", "i16"), "d16" in tokens, "hi" in tokens)

    @property
    def registers(self) -> int:
        return max(1, self.size // 4)

    def loaded(self, payload: Payload) -> list[Word]:
        """A d16 load clears the other half of the register, as it does on GPUs with ECC."""
        words = payload.words()
        if self.is_signed:
            words = [sign_extended(words[0], 8 * self.size)]
        if self.is_half:
            words = [join([constant(0), words[0]] if self.is_high else words, 16)]
        return words

    def stored(self, gang: Gang, registers: range) -> Payload:
        return gang.payload(gang.read_all(registers)).cut(2 * self.is_high, self.size)
