"""Rounding of plain integers, for sizes and counts."""


def ceil_div(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple
