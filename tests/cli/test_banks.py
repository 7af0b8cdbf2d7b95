import json

import pytest

from benchmarks.banks_comparison import LAYOUTS
from tests.cli.support import ldsproof
from tests.support import SHARED, needs_shared


def banks(address, *flags, instruction="ds_read_b128", target="gfx950"):
    return ldsproof("banks", "--target", target, "--instruction", instruction, f"--address={address}", *flags)


@needs_shared
def test_every_published_measurement():
    cases = json.loads((SHARED / "hardware" / "lds-measurements.json").read_text())
    assert cases
    for case in cases:
        lanes = ["--lanes", ",".join(map(str, case["active_lanes"]))] if "active_lanes" in case else []
        found = banks(
            case["address"], "--json", *lanes, instruction=case["instruction"], target=case["target"]
        ).json
        assert (found["ways"] == 1) == case["conflict_free"], case["id"]
        assert found["ways"] == case.get("expected_ways", found["ways"]), case["id"]
        cycles = found["conflict_cycles"]
        assert cycles == case.get("expected_conflict_cycles", cycles), case["id"]


def test_five_layouts_of_128_byte_rows():
    ran = [banks(layout.formula, "--json") for layout in LAYOUTS]
    assert [(r.json["ways"], r.code) for r in ran] == [(4, 1), (1, 0), (1, 0), (2, 1), (1, 0)]


def test_a_conflict_is_told_with_its_lanes():
    assert "lanes 0, 12 all use bank 0" in banks("256 * lane", "--lanes", "0,12").out
    assert banks("256 * lane", "--lanes", "0-1", "--max-ways", 2).code == 0
    assert banks("16 * lane << wave", "--waves", 2, "--json").json["wave"] == 1


def test_only_slow_misalignment_can_be_allowed():
    assert [banks("16 * lane + 2", *flags).code for flags in ([], ["--max-ways", "any"])] == [1, 0]
    assert banks("8 * lane + 2", "--max-ways", "any", instruction="ds_read_b64_tr_b16").code == 1


@pytest.mark.parametrize(
    ("address", "flags", "named"),
    [
        ("lane - 1", [], "--address"),
        ("1 << 63", [], "--address"),
        ("len(lane)", [], "--address"),
        ("lane", ["--lanes", "64"], "--lanes"),
        ("lane", ["--lanes", "3-1"], "--lanes"),
        ("lane", ["--waves", "17"], "--waves"),
    ],
)
def test_bad_input(address, flags, named):
    ran = banks(address, *flags)
    assert ran.code == 2
    assert named in ran.err


def test_a_direct_load_has_no_bank_model():
    assert banks("16 * lane", instruction="buffer_load_dwordx4").code == 3
