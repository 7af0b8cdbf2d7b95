"""Text: from the bytes of a file, and for people and logs."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Sequence

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# GitHub obeys a log line that starts with `::`. It and other CI systems obey `##[` or `##word[` anywhere.
_LINE_COMMAND = re.compile(r"^(\s*):(?=:)")
_INLINE_COMMAND = re.compile(r"(?<=#)#(?=\w*\[)")


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with `\\n` for every line end. Any other byte becomes an escape such as
    `\\xeb`: it does no harm in a comment, and cannot pass for something else in a value."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "backslashreplace").read()


def printable(text: str) -> str:
    """With escapes for the characters that a terminal would obey, or that XML and UTF-8 cannot hold."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def without_log_commands(line: str) -> str:
    """With escapes for what a CI system would obey. JSON keeps its value."""
    return _INLINE_COMMAND.sub(r"\\u0023", _LINE_COMMAND.sub(r"\1\\x3a", line))


def counted(count: int, noun: str) -> str:
    """`1 layout`, `1,200 layouts`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 8) -> str:
    """`a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
