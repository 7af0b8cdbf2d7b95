"""The ways of generated kernels: division in f32, a staggered K, and a tail that loads again and shifts."""

from pathlib import Path

import numpy as np
import pytest

from ldsproof import api
from ldsproof.prove.lift.division import EXACT_IN_F32
from tests.every_launch.test_gemms import assert_wrong

KERNEL = Path(__file__).with_name("staggered.s")
CONTRACT = {
    "parameters": {
        "M": {"min": 1, "max": 256},
        "N": {"min": 4, "max": 256, "step": 4},
        "K": {"min": 1, "max": 4096},
        "ld": {"min": 1, "max": 1 << 20},
    },
    "assume": "ld >= K",
    "grid": ["((M + 15) // 16) * ((N + 15) // 16)"],
    "block": [64],
    "args": [
        {"role": "A", "dtype": "f16", "shape": ["M", "K"], "strides": ["ld", 1]},
        {"role": "B", "dtype": "f16", "shape": ["N", "K"], "strides": ["ld", 1]},
        {"role": "D", "dtype": "f32", "shape": ["M", "N"], "strides": ["N", 1]},
        *({"dtype": "i32", "value": name} for name in ("M", "N", "K", "ld")),
    ],
}
FAULTS = {
    "a carry is dropped": ("s_addc_u32 s25, s25, s23", "s_nop 0"),
    "a stride has 16 bits": ("v_mul_lo_u32 v3, v1, s13", "v_mad_u32_u16 v3, v1, s13, 0"),
    "it wraps a step too far": ("s_sub_u32 s18, 32, s18", "s_sub_u32 s18, 0, s18"),
    "the first step may lie past K": ("s_cselect_b32 s17, 0, s18", "s_mov_b32 s17, 3"),
    "an element is not loaded again": ("v_or_b32 v10, v10, v13", "s_nop 0"),
    "another element is loaded": (
        "v13, v3, s[28:31], 0 offen offset:4",
        "v13, v3, s[28:31], 0 offen offset:2",
    ),
    "too little is shifted out": ("s_sub_u32 s22, 4, s22", "s_sub_u32 s22, 3, s22"),
    "only one operand is shifted": ("  clear 10", ""),
}


def test_it_is_proved_and_passes_an_audit():
    api.assert_proved(KERNEL, launch=CONTRACT)
    values = {"M": 21, "N": 68, "K": 103, "ld": 105}
    args = [
        {
            key: [values.get(n, n) for n in v] if isinstance(v, list) else values.get(v, v)
            for key, v in arg.items()
        }
        for arg in CONTRACT["args"]
    ]
    assert api.audit(KERNEL, {"grid": [10], "block": [64], "args": args})


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_refuted(fault, tmp_path):
    (path := tmp_path / "k.s").write_text(KERNEL.read_text().replace(*FAULTS[fault]))
    assert_wrong(path, launch=CONTRACT, budget=2_000_000)


@pytest.mark.parametrize("towards", [0, np.inf])
def test_a_quotient_in_f32_is_short_only_where_nothing_remains(towards):
    """With the reciprocal one place off."""
    random = np.random.default_rng(0)
    y = np.exp2(random.uniform(0, 22, 200_000)).astype(np.int64)
    multiples = (EXACT_IN_F32 - 1) // y - random.integers(0, 3, len(y))
    x = np.clip(y * multiples + random.integers(-1, 2, len(y)), 0, EXACT_IN_F32 - 1)
    nearest = (1 / y).astype(np.float32)
    is_beyond = nearest < 1 / y if towards == 0 else nearest > 1 / y
    reciprocal = np.where(is_beyond, nearest, np.nextafter(nearest, np.float32(towards)))
    short = x // y - (reciprocal * x.astype(np.float32)).astype(np.int64)
    assert ((short == 0) | (short == 1) & (x % y == 0)).all()
