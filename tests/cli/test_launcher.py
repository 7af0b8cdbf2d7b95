"""The launcher, against a mock runtime whose GPU is the emulator. NumPy makes the DLPack capsules."""

import ctypes
import json
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from ldsproof import api
from ldsproof.emulator.formats import FORMATS, join_items
from ldsproof.launcher.hip import find_runtime
from tests.cli.mock_hip import needs_hip
from tests.support import needs_llvm

pytestmark = [needs_hip, needs_llvm]
BF16, FP4X2, E8M0 = (4, 16, 1), (17, 4, 2), (14, 8, 1)  # DLPack's code, bits and lanes
_content = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class OnGpu:
    """A view of the mock's memory. Its capsule is NumPy's, with the device's address and any type."""

    def __init__(self, view, shift, kind=None, device=0):
        self.view, self.shift, self.kind, self.device, self.streams = view, shift, kind, device, []

    def but(self, change=lambda view: view, **others):
        return type(self)(
            change(self.view), self.shift, **{"kind": self.kind, "device": self.device} | others
        )

    def __dlpack_device__(self):
        return 10, self.device

    def __dlpack__(self, *, stream, max_version=None):
        self.streams.append(stream)
        capsule = self.view.__dlpack__(max_version=max_version)
        start = (
            _content(capsule, b"dltensor_versioned") + 32 if max_version else _content(capsule, b"dltensor")
        )
        head = (ctypes.c_char * 24).from_address(start)
        struct.pack_into("Qii", head, 0, struct.unpack_from("Q", head)[0] + self.shift, 10, self.device)
        if self.kind:
            struct.pack_into("BBH", head, 20, *self.kind)
        return capsule


class OfOldLibrary(OnGpu):
    def __dlpack__(self, *, stream):
        return super().__dlpack__(stream=stream)


def put(gpus, array, kind=None, library=OnGpu):
    address = gpus.allocate(array.nbytes + 16 - array.nbytes % 16)
    view = gpus.memory[-1][: array.nbytes].view(array.dtype).reshape(array.shape)
    view[...] = array
    return library(view, address - gpus.memory[-1].ctypes.data, kind)


def drawn(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def bf16(gpus, values, library=OnGpu):
    return put(gpus, FORMATS["bf16"].encode(values).astype(np.uint16), BF16, library)


@pytest.fixture
def gemm(emitted, mock_runtime):
    return api.Launcher(emitted("plain"), runtime=mock_runtime)


def test_views_of_larger_tensors_are_multiplied_in_place(gpus, gemm):
    a, b, c = drawn(2, 40, 80), drawn(35, 70), drawn(2, 35, 40)
    whole = put(gpus, np.full((2, 40, 50), 7, np.float32))
    d, transposed = whole.but(lambda d: d[..., :35]), put(gpus, c).but(lambda c: c.mT)
    gemm(
        bf16(gpus, a).but(lambda a: a[..., :70]),
        bf16(gpus, b, OfOldLibrary),
        d,
        C=transposed,
        alpha=2,
        beta=-1,
    )
    assert np.array_equal(d.view, 2 * a[..., :70] @ b.T - c.mT) and (whole.view[..., 35:] == 7).all()
    assert (d.streams, gpus.launches[0]["stream"], gpus.waits) == ([0], 0, 1)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 5, 6), (5, 1, 6), (1, 1, 3), (3, 2, 0)])
def test_a_stride_that_is_never_taken_may_be_anything(gpus, gemm, m, n, k):
    def odd(view):
        return as_strided(
            view, strides=[s if n > 1 else 4 for n, s in zip(view.shape, view.strides, strict=True)]
        )

    a, b, d = drawn(m, k), drawn(n, k), put(gpus, np.full((m, n), np.nan, np.float32))
    gemm(bf16(gpus, a).but(odd), bf16(gpus, b).but(odd), d.but(odd))
    assert np.array_equal(d.view, a @ b.T)


def test_it_launches_on_the_device_of_the_tensors_and_on_the_given_stream(gpus, gemm):
    a, d = bf16(gpus, drawn(4, 8)), put(gpus, drawn(4, 4))
    for device in (1, 0, 1):
        gemm(a.but(device=device), a.but(device=device), there := d.but(device=device), stream=1 << 40)
    assert [(launch["device"], launch["stream"]) for launch in gpus.launches] == [
        (n, 1 << 40) for n in (1, 0, 1)
    ]
    assert (there.streams, gpus.device, gpus.waits, len(gpus.modules)) == ([1 << 40], 0, 0, 2)
    assert np.array_equal(d.view, drawn(4, 8) @ drawn(4, 8).T)


def test_it_takes_the_runtime_that_is_loaded_already(mock_runtime):
    ctypes.CDLL(mock_runtime)
    assert Path(find_runtime()).name == mock_runtime.name


def test_packed_elements_and_shuffled_scales(gpus, emitted, mock_runtime):
    def operand(rows, kinds):
        values, powers = drawn(rows, 288), drawn(64, 16) % 3 - 1
        packed = put(gpus, join_items(FORMATS["fp4"].encode(values), 4), kinds[0])
        # As docs/launching.md has it.
        digits = (powers + 127).astype(np.uint8).reshape(2, 2, 16, 2, 2, 4)
        scales = put(gpus, digits.transpose(0, 3, 5, 2, 4, 1), kinds[1]).but(
            lambda s: s.transpose(0, 5, 3, 1, 4, 2)
        )
        return values * 2 ** powers[:rows, :9].repeat(32, 1), packed, scales

    (a, packed_a, scale_a), (b, packed_b, scale_b) = operand(40, (FP4X2, E8M0)), operand(33, (None, None))
    gemm, d = api.Launcher(emitted("scaled"), runtime=mock_runtime), bf16(gpus, drawn(40, 33))
    gemm(packed_a, packed_b, d, scaleA=scale_a, scaleB=scale_b)
    assert np.array_equal(d.view, FORMATS["bf16"].encode(a @ b.T))
    for scales, told in (
        (None, "scaleB: is missing"),
        (put(gpus, np.zeros((64, 16), np.uint8)), r"has 2 axes, but .* \(\(N \+ 31\) // 32, 2, 16, "),
        (put(gpus, scale_b.view), r"scaleB: axis -5, of 2 elements, has the stride 256, but"),
    ):
        with pytest.raises(api.InputError, match=told):
            gemm(packed_a, packed_b, d, scaleA=scale_a, scaleB=scales)


def read_only(view):
    return as_strided(view, writeable=False)


REFUSED = {
    "A: lies on the CPU, not on a ROCm GPU": lambda A, **_: {"A": A.view},
    "A: is a list, which is no DLPack tensor": lambda **_: {"A": [[1.0]]},
    "B: lies on device 1, but D on device 0": lambda B, **_: {"B": B.but(device=1)},
    "device 2 does not take this kernel for gfx950": lambda **all: {
        r: t.but(device=2) for r, t in all.items()
    },
    "A: holds f16, but the kernel takes bf16": lambda A, **_: {"A": A.but(kind=(2, 16, 1))},
    "A: has 1 axes, but the kernel takes the shape (M, K)": lambda A, **_: {"A": A.but(lambda a: a[0])},
    "B: has (6, 8) elements, but the other tensors make (N, K) (6, 16)": lambda B, **_: {
        "B": B.but(lambda b: b[:, :8])
    },
    "A: has (2, 4, 16) elements, but": lambda A, **_: {"A": A.but(lambda a: np.broadcast_to(a, (2, 4, 16)))},
    "D: M is 0, but the contract needs a value from 1 to": lambda D, **_: {"D": D.but(lambda d: d[:0])},
    "A: strideA is 17, but the contract needs a multiple of 2": lambda A, **_: {
        "A": A.but(lambda a: as_strided(a, strides=(34, 2)))
    },
    "A: strideA is -16, but": lambda A, **_: {"A": A.but(lambda a: a[::-1])},
    "of 16 elements, has the stride 4, but the kernel takes the strides (strideA, 1)": lambda A, **_: {
        "A": A.but(lambda a: as_strided(a, strides=(4, 8)))
    },
    "the contract needs strideA >= K, but K is 16, strideA is 8": lambda A, **_: {
        "A": A.but(lambda a: as_strided(a, strides=(16, 2)))
    },
    "the contract needs strideDM >= strideDN * N or": lambda D, **_: {
        "D": D.but(lambda d: as_strided(d, strides=(4, 4)))
    },
    "but the contract needs a positive multiple of 256": lambda A, B, **_: {"A": B.but(lambda b: b[2:])},
    "D: overlaps C, but": lambda D, **_: {"C": D, "beta": 1},
    "D: overlaps A, but": lambda A, D, **_: {
        "A": D.but(lambda d: as_strided(d.view(np.uint16), (4, 16), (32, 2)), kind=BF16)
    },
    "D: is read-only": lambda D, **_: {"D": D.but(read_only)},
    "C: is missing, and beta is not 0": lambda **_: {"beta": 2},
    "bias: is no argument of this kernel, which takes A, B, C, D": lambda D, **_: {"bias": D},
    "alpha: expected a number": lambda **_: {"alpha": float("nan")},
    "beta: 1e+39 does not fit f32": lambda **_: {"beta": 1e39},
    "stream: expected a whole number": lambda **_: {"stream": -1},
}


@pytest.mark.parametrize("told", REFUSED)
def test_a_call_that_the_contract_does_not_cover_is_refused(gpus, gemm, told):
    call = {"A": bf16(gpus, drawn(4, 16)), "B": bf16(gpus, drawn(6, 16)), "D": put(gpus, drawn(4, 6))}
    with pytest.raises(api.InputError, match=re.escape(told)):
        gemm(**call | REFUSED[told](**call))
    assert not gpus.launches and gpus.device == 0


def test_an_error_of_the_runtime_is_raised(gpus, gemm):
    a = bf16(gpus, drawn(4, 8))
    gpus.launch = lambda: 1 / 0
    with pytest.raises(api.HipError, match="hipModuleLaunchKernel failed: hipErrorUnknown"):
        gemm(a, a, put(gpus, drawn(4, 4)))
    gpus.faults.clear()


@pytest.mark.parametrize("name", ["kernel.hsaco", "kernel.s", "contract.json"])
def test_a_file_of_another_kernel_is_refused(emitted, name):
    shutil.copytree(emitted("plain"), "out")
    shutil.copy(emitted("scaled") / name, "out")
    with pytest.raises(api.InputError, match=f"out/{name}: is not the file that was proved"):
        api.Launcher("out")


def test_three_files_will_do_if_they_hold_a_proof(emitted):
    for name in ("proof.json", "kernel.hsaco", "contract.json"):
        with pytest.raises(api.InputError, match=name):
            api.Launcher(".")
        shutil.copy(emitted("plain") / name, ".")
    api.Launcher(".")
    proof = json.loads(Path("proof.json").read_text())
    for change, told in (({"status": "unknown"}, "is not proved"), ({"checksums": {}}, "run `emit` again")):
        Path("proof.json").write_text(json.dumps(proof | change))
        with pytest.raises(api.InputError, match=told):
            api.Launcher(".")


def test_it_passes_a_bias_scales_and_the_slope_of_an_activation(gpus, emitted, mock_runtime):
    gemm, fp8 = api.Launcher(emitted("fused"), runtime=mock_runtime), FORMATS["fp8"]
    a, b, bias, rows = drawn(5, 16), drawn(32, 16), drawn(32), 2 ** drawn(5)
    operands = [put(gpus, x.astype(np.float16)) for x in (a, b)]
    d, one = put(gpus, np.zeros((5, 32), np.uint8), (10, 8, 1)), put(gpus, np.ones((), np.float32))
    others = {"bias": put(gpus, bias.astype(np.float16)), "scaleA": put(gpus, rows), "scaleC": one}
    others |= {"scaleB": put(gpus, np.ones(32, np.float32)), "scaleD": put(gpus, np.float32([4]))}
    gemm(*operands, d, activationAlpha=0.25, **others)
    x = rows[:, None] * (a @ b.T) + bias
    assert (d.view == fp8.encode(np.clip(4 * np.where(x > 0, x, x / 4), -448, 448))).all()
    for wrong, cause in (
        ({}, "activationAlpha: is missing"),
        ({"activationAlpha": 1, "scaleA": others["scaleB"]}, r"scaleA: has \(32,\) elements"),
        ({"activationAlpha": 1, "bias": others["bias"].but(lambda view: view[None])}, "bias: has 2 axes"),
        ({"activationAlpha": 1, "activationBeta": 1}, "activationBeta: is no argument"),
    ):
        with pytest.raises(api.InputError, match=cause):
            gemm(*operands, d, **others | wrong)


def test_it_clears_d_for_a_kernel_that_splits_k(gpus, emitted, mock_runtime):
    gemm, (a, b, c) = (
        api.Launcher(emitted("split"), runtime=mock_runtime),
        (drawn(5, 200), drawn(7, 200), drawn(5, 7)),
    )
    operands, d = [put(gpus, x.astype(np.float16)) for x in (a, b)], put(gpus, c)
    others = {"bias": drawn(7), "scaleC": np.float32([2]), "scaleD": np.float32([0.5]), "C": c}
    others = {role: put(gpus, values) for role, values in others.items()}
    gemm(*operands, d, beta=3, **others)
    assert (d.view == (a @ b.T + 6 * c + drawn(7)) / 2).all() and gpus.launches[0]["grid"] == (1, 1, 4)
    with pytest.raises(api.InputError, match="D: has gaps"):
        gemm(*operands, put(gpus, drawn(5, 8)).but(lambda view: view[:, :7]), **others)
