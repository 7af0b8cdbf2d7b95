from ldsproof import api
from ldsproof.report.text import phase_picture


def picture(instruction, address, **options):
    return phase_picture(api.banks("gfx950", instruction, address, **options)).splitlines()


def test_each_lane_stands_under_its_bank_in_its_cycle():
    assert picture("ds_write_b128", "64 * lane")[1:] == [
        "bank     0  4  8 12 16 20 24 28",
        "cycle 1  0  .  .  .  1  .  .  .",
        "cycle 2 *2  .  .  . *3  .  .  .",
        "cycle 3 *4  .  .  . *5  .  .  .",
        "cycle 4 *6  .  .  . *7  .  .  .",
    ]


def test_lanes_that_share_a_dword_take_one_cycle_and_idle_ones_none():
    assert [line.split() for line in picture("ds_read_b32", "128 * (lane // 2)", lanes=[0, 1, 4])[1:]] == [
        ["bank", "0"],
        ["cycle", "1", "0+"],
        ["cycle", "2", "*4"],
    ]


def test_the_picture_stays_compact():
    tall, wide = picture("ds_read_b32", "128 * lane"), picture("ds_read_b128", "132 * lane")
    assert (len(tall), tall[-1]) == (11, "... to cycle 32")
    assert max(map(len, wide)) <= 100
