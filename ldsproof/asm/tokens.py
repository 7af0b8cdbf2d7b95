"""Splits what follows a mnemonic into operands and modifiers. As in LLVM, commas are optional."""

from __future__ import annotations

import re
from functools import lru_cache

REGISTER = re.compile(r"(v|acc|a|s|ttmp)(?:(\d+)|\[([^:\]]+)(?::([^\]]+))?\])(?:\.([lh]))?")
FLOAT = re.compile(r"-?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)")
_TOKEN = re.compile(r"(?:\[[^\][]*+\]|\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)|[^\s,])++|,")
_PLAIN = re.compile(r"(?:(?:[vsa]?\d+|[vsa]\[\d+:\d+\]|vcc)(?:, (?!$)|$))+")
_SPACES = re.compile(r"(?<=[-+*/%&^:<>|(\[]) | (?=[-+*/%&^:<>|)\]])")
_NAME = re.compile(r"[a-zA-Z_]\w*")
_SPECIAL = re.compile(r"(?:vcc|exec|flat_scratch|xnack_mask)(?:_lo|_hi)?|m0|null|scc|off|src_\w+")
_WRAPPERS = ("neg", "abs", "sext", "lit", "lit64")
_OPERAND_CALLS = (*_WRAPPERS, "hwreg", "sendmsg", "gpr_idx")
_OPERATORS = "-+*/%&^<>=!|"
# Cache policies and hints: none of them changes a value.
_HINTS = frozenset({"glc", "slc", "dlc", "sc0", "sc1", "nt", "nv", "scope", "th"})
_FLAGS = _HINTS | {
    *("offen", "idxen", "lds", "gds", "tfe", "clamp", "high", "scale_offset"),
    *("row_mirror", "row_half_mirror", "matrix_a_reuse", "matrix_b_reuse"),
}


@lru_cache(maxsize=1 << 16)
def split_operands(rest: str) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    """The operands, and each modifier with its value ("" for a flag)."""
    if _PLAIN.fullmatch(rest):
        return tuple(rest.split(", ")), ()
    operands: list[str] = []
    modifiers: list[tuple[str, str]] = []
    after_comma = True
    for token in _tokens(rest):
        if token != ",":
            key, colon, value = token.partition(":")
            is_modifier = (colon and key.isidentifier()) or (key in _FLAGS and operands)
            if not is_modifier and not modifiers and (after_comma or _is_operand(token)):
                operands.append(token)
            else:
                modifiers.append((key, value))
        after_comma = token == ","
    return tuple(operands), tuple(item for item in modifiers if item[0] not in _HINTS)


def _tokens(rest: str) -> list[str]:
    tokens = [","]
    for token in _TOKEN.findall(" ".join(rest.split())):
        token = _SPACES.sub("", token) if " " in token else token
        if token != "," and tokens[-1] != "," and _continues(tokens[-1], token):
            tokens[-1] += token
        else:
            tokens.append(token)
    return tokens[1:]


def _continues(before: str, token: str) -> bool:
    """Whether the space between the two lies inside one operand or modifier."""
    if before.lstrip("-").startswith("|"):
        return before.count("|") < 2
    if before[-1] in _OPERATORS + "~:" or token[0] == ":":
        return True
    if token[0] == "[":
        return before.lstrip("-") in ("v", "a", "acc", "s", "ttmp")
    if token[0] == "(":
        return bool(_NAME.fullmatch(before.lstrip("-"))) and not _is_whole(before)
    return token[0] in _OPERATORS and not _is_whole(before)


def _is_whole(token: str) -> bool:
    """Whether this operand cannot be the start of an expression."""
    name = token.lstrip("-")
    is_wrapped = name.endswith(")") and name.partition("(")[0] in _OPERAND_CALLS
    return is_wrapped or any(kind.fullmatch(name) for kind in (REGISTER, _SPECIAL, FLOAT))


def _is_operand(token: str) -> bool:
    """With no comma before it, an unknown word is taken for a modifier."""
    return _is_whole(token) or "@" in token or not _NAME.match(token)
