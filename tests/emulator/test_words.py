"""Tags must follow the bits that an operation moves."""

import numpy as np

from ldsproof.emulator.tags import FIRST_SUM, MIXED, PADDING, TORN, merge
from ldsproof.emulator.words import Payload, Word, constant, join, permute_bytes


def word(bits, *tags):
    return Word(np.array([[bits]], np.uint32), np.array(tags, np.int32).reshape(-1, 1, 1))


def tags(result, parts=4):
    return result.parts(parts).ravel().tolist()


BYTES = word(0x44332211, 11, 12, 13, 14)


def test_a_mask_clears_what_it_cuts_off():
    assert tags(BYTES & constant(0x00FF0F00)) == [0, 12, 13, 0]
    assert tags(word(0x21, 5, PADDING, 0, 0, 0, 0, 0, 0) & constant(0xF), 8)[:2] == [5, 0]


def test_shifts_and_packs():
    assert tags(BYTES << constant(8)) == [0, 11, 12, 13]
    assert tags(BYTES >> constant(20)) == [MIXED, 14, 0, 0]
    assert tags(word(1, 7) << constant(16) | BYTES.field(16, 16)) == [13, 14, 7, 7]
    assert tags(join([BYTES, word(1, 7)], 32) >> constant(24), 8) == [14, 7, 7, 7, 7, 0, 0, 0]
    assert tags(permute_bytes(word(1, 7), BYTES, constant(0x0C040003))) == [14, 11, 7, 0]


def test_poison_wins_and_a_sum_absorbs_an_element():
    first, second = np.array([[5, 5, 5, 5, FIRST_SUM], [5, 6, PADDING, FIRST_SUM, FIRST_SUM + 1]])
    assert merge(first, second).tolist() == [5, MIXED, PADDING, FIRST_SUM, MIXED]


def test_an_item_from_two_elements_is_torn():
    assert Payload.of([word(0, 5, 5, 5, 6)], (1, 1), 1).items(16)[1].ravel().tolist() == [5, TORN]
