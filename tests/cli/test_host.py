"""The host program links against the real HIP runtime, and runs against a mock with NumPy for a GPU."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ldsproof.audit import parse_launch
from ldsproof.audit.launch import Tensor
from ldsproof.emulator.formats import FORMATS, join_items, native_format, split_items
from ldsproof.host import host_program
from tests.cli.support import SUBTILE, ldsproof, write

pytestmark = pytest.mark.skipif(
    not (shutil.which("g++") and Path("/usr/include/hip/hip_runtime_api.h").exists()),
    reason="needs g++ and Debian's libamdhip64-dev",
)
COMPILE = ["g++", "-std=c++17", "-Wall", "-Werror", "-D__HIP_PLATFORM_AMD__"]


def tensor(role, dtype, rows, columns, **extra):
    place = {"strides": [rows * (columns + 4), columns + 4, 1]} if "tiling" not in extra else {}
    return {"role": role, "dtype": dtype, "shape": [2, rows, columns], **place, **extra}


SHUFFLED = [[[2, 256]], [[16, 4], [2, 1]], [[4, 64], [2, 2]]]
SCALED = [
    tensor("A", "fp6", 5, 64),
    tensor("B", "fp4", 7, 64),
    tensor("scaleA", "e8m0", 5, 2, tiling=SHUFFLED),
    tensor("scaleB", "e8m0", 7, 2),
    {"role": "alpha", "dtype": "f32", "value": 0.3},
    tensor("C", "bf16", 5, 7),
    tensor("D", "bf16", 5, 7),
    {"role": "beta", "dtype": "f32", "value": -2},
]
SPARSE = [
    tensor("A", "fp8", 5, 24),
    tensor("B", "bf8", 7, 12, sparse=True),
    tensor("metadata", "u8", 7, 3),
    tensor("D", "i32", 5, 7),
]


def test_the_emitted_program_compiles_and_links():
    assert ldsproof("emit", write("c.yaml", SUBTILE), "-o", "out", "--host").code == 0
    subprocess.run([*COMPILE, "out/host.cpp", "-o", "host", "-lamdhip64"], check=True)
    assert json.loads(Path("out/launch.json").read_text())["kernel"].encode() in Path("host").read_bytes()


@pytest.fixture(scope="module")
def mock_runtime(tmp_path_factory):
    output = tmp_path_factory.mktemp("hip") / "mock.o"
    subprocess.run([*COMPILE, "-c", Path(__file__).with_name("mock_hip.cpp"), "-o", output], check=True)
    return output


def receive(stream):
    address, size = struct.unpack("QQ", stream.read(16))
    return address, stream.read(size)


def multiply(launch, kernarg, memory, error):
    """Do what the kernel would, from nothing but the arguments and the memory that the program made."""
    values, offset = {}, 0
    for argument in launch.args:
        number = FORMATS[native_format(argument.dtype, launch.target)]
        size = 8 if isinstance(argument, Tensor) else number.bits // 8
        offset += -offset % size + size
        word = int.from_bytes(kernarg[offset - size : offset], "little")
        if not isinstance(argument, Tensor):
            values[argument.role] = number.decode(np.array([word], np.uint32))
            continue
        codes = split_items(np.frombuffer(memory[word] * 3, np.uint8), number.bits).copy()
        values[argument.role] = number.decode(codes[argument.offsets()])
        if argument.role == "D":
            result = word, codes[: len(codes) // 3], argument.offsets(), number
    if "metadata" in values:
        indices = (values["metadata"][..., None] >> np.arange(0, 8, 2) & 3).reshape(values["B"].shape)
        stored, values["B"] = values["B"], np.zeros((*indices.shape[:2], launch.depth))
        np.put_along_axis(values["B"], np.arange(indices.shape[2]) // 2 * 4 + indices, stored, axis=2)
    a, b = (
        values[r] * values[f"scale{r}"].repeat(32, 2) if f"scale{r}" in values else values[r] for r in "AB"
    )
    d = values.get("alpha", 1) * (a @ b.swapaxes(1, 2)) + values.get("beta", 0) * values.get("C", 0)
    d[1, 2, 3] += error
    address, codes, offsets, number = result
    codes[offsets] = number.encode(d)
    memory[address] = join_items(codes, number.bits).tobytes()


@pytest.mark.parametrize(
    ("target", "args"), [("gfx950", SCALED), ("gfx942", SPARSE)], ids=["scaled", "sparse"]
)
def test_the_program_tells_a_right_result_from_a_wrong_one(mock_runtime, target, args):
    launch = parse_launch(
        {"kernel": "k", "target": target, "grid": [1], "block": [64], "args": args}, "launch"
    )
    Path("host.cpp").write_text(host_program(launch))
    subprocess.run([*COMPILE, "host.cpp", mock_runtime, "-o", "host"], check=True)
    for error, code, told in ((0, 0, b"passed: 0.05"), (4, 1, b"D[1, 2, 3] is")):
        with subprocess.Popen(
            ["./host"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as host:
            _, kernarg = receive(host.stderr)
            memory = dict(receive(host.stderr) for _ in launch.tensors)
            multiply(launch, kernarg, memory, error)
            out, _ = host.communicate(b"".join(memory.values()), timeout=60)
        assert (host.returncode, out[: len(told)]) == (code, told)
