"""An f64 lies in two registers, which the exploration follows one by one.

double(low, high)     the f64 that two words are
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ldsproof.prove.kernel.origins import is_call, item, written
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.records import Recurrence
from ldsproof.prove.lift.terms import ZERO, Term, call, ite


def double(low: Term, high: Term) -> Term:
    return call(Symbol("double"), low, high)


def element_in(words: Sequence[Term], byte: int, size: int) -> Term:
    if size == 8:
        return double(*(item(word, 0, 32) for word in words[byte // 4 :][:2]))
    return item(words[byte // 4], 8 * (byte % 4), 8 * size)


def opened(low: Term, high: Term) -> Term | None:
    """The choice between two f64 that the words are, or the operation on some."""
    if is_call(low, "moved") or is_call(high, "moved"):
        return double(*(written(word) if is_call(word, "moved") else word for word in (low, high)))
    if test := next((word.args[0] for word in (low, high) if word.op == "ite"), None):
        sides = [
            word.args[1:] if word.op == "ite" and word.args[0] is test else (word,) * 2
            for word in (low, high)
        ]
        return ite(test, *map(double, *sides))
    is_operation = low.op == "call" and low.value.name.endswith("_f64") and low.value.key[-1:] == (0,)
    if is_operation and high is call(low.value._replace(key=(*low.value.key[:-1], 1)), *low.args):
        return call(low.value, *map(double, low.args[::2], low.args[1::2]))
    return None


def is_one_sum(low: Term, high: Term, recurrences: Mapping[Symbol, Recurrence]) -> bool:
    """Whether two words are the halves of one accumulator, and have been so at each step from 0."""
    pairs, seen = [(low, high)], set[tuple[Term, Term]]()
    while pairs:
        low, high = pair = pairs.pop()
        if pair in seen or low is high is ZERO:
            continue
        seen.add(pair)
        if is_call(low, "moved") and is_call(high, "moved"):
            pairs.append((written(low), written(high)))
        elif low.op == high.op == "ite" and low.args[0] is high.args[0]:
            pairs += zip(low.args[1:], high.args[1:], strict=True)
        elif is_call(low, "added") and _is_next_word(low, high):
            pairs += zip(low.args, high.args, strict=True)
        elif is_call(low, "product") and _is_next_word(low, high) and low.args[:2] == high.args[:2]:
            pairs.append((low.args[2], high.args[2]))
        elif _are_carried_alike(low, high) and low.value in recurrences and high.value in recurrences:
            first, second = recurrences[low.value], recurrences[high.value]
            pairs += [(first.first, second.first), (first.then, second.then)]
        else:
            return False
    return True


def _is_next_word(low: Term, high: Term) -> bool:
    (word,) = low.value.key
    return not word % 2 and high.op == "call" and high.value == low.value._replace(key=(word + 1,))


def _are_carried_alike(low: Term, high: Term) -> bool:
    are_carried = is_call(low, "carried") and is_call(high, "carried")
    return are_carried and (low.value.serial, low.args) == (high.value.serial, high.args)
