"""GPUs that are the emulator, behind the runtime of mock_hip.cpp. They run the loaded code object."""

import inspect
import os
import shutil
import struct
import subprocess
import threading
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from ldsproof import api
from ldsproof.asm.source import read_kernels
from ldsproof.emulator import Allocation, Dispatch, Memory, Origins, address_of, run
from tests.classic.configurations import matrix
from tests.cli.support import SUBTILE
from tests.kernels.epilogues import configuration

needs_hip = pytest.mark.skipif(
    not (shutil.which("g++") and Path("/usr/include/hip/hip_runtime_api.h").exists()),
    reason="g++ or Debian's libamdhip64-dev is not installed",
)
COMPILE = ["g++", "-std=c++17", "-Wall", "-Werror", "-D__HIP_PLATFORM_AMD__"]
KERNELS = {
    "plain": SUBTILE | {"DestDataType": "S"},
    "scaled": SUBTILE
    | {"DataType": "F4", "DestDataType": "B", "MXBlockA": 32, "MXBlockB": 32, "DepthU": 256}
    | {"MatrixInstruction": [16, 16, 128, 1, 1, 2, 2, 1, 1]},
    "sparse": {"ISA": "gfx942", **matrix("I8", 64, TransposeA=False, TransposeB=False, Sparse=2)},
    "fused": configuration("fp8", "gfx950") | {"UseScaleAB": "Vector", "UseScaleCD": True},
    "split": configuration("split", "gfx950"),
}
_CALL, _ANSWER = struct.Struct("32s10Q"), struct.Struct("3Q")
_NO_BINARY_FOR_GPU, _UNKNOWN = 209, 999


class WrongGpu(Exception):
    pass


@cache
def _program(image):
    [program] = read_kernels("kernel.hsaco", data=image)
    return program


class Gpus:
    """Device 0 and 1 are gfx950, and 2 is gfx942. A method's `data` are the bytes that came with the call."""

    targets = ("gfx950", "gfx950", "gfx942")

    def __init__(self):
        self.device, self.memory, self.modules, self.waits = 0, [], [], 0
        self.launches, self.faults = [], []
        self.after_launch = lambda: None

    def allocate(self, size):
        self.memory.append(np.full(size, 0xFF, np.uint8))
        return address_of(len(self.memory) - 1)

    def at(self, address, size):
        number, offset = divmod(address - address_of(0), address_of(1) - address_of(0))
        assert offset + size <= len(self.memory[number])
        return self.memory[number][offset : offset + size]

    def upload(self, address, data):
        self.at(address, len(data))[:] = np.frombuffer(data, np.uint8)

    def fill(self, address, value, size):
        self.at(address, size).fill(value)

    def download(self, address, size):
        return self.at(address, size).tobytes()

    def get_device(self):
        return self.device

    def set_device(self, device):
        self.device = device

    def wait(self):
        self.waits += 1

    def load_file(self, data):
        return self.load(Path(data.decode()).read_bytes())

    def load(self, data):
        if _program(data).target != self.targets[self.device]:
            raise WrongGpu
        self.modules.append((self.device, _program(data)))
        return len(self.modules)

    def function(self, module, data):
        assert self.modules[module - 1][1].name == data.decode()
        return module

    def declared_lds(self, function):
        return self.modules[function - 1][1].setting("group_segment_fixed_size")

    def launch(self, function, gx, gy, gz, bx, by, bz, lds, stream, data):
        device, program = self.modules[function - 1]
        assert device == self.device and len(data) == program.setting("kernarg_size")
        self.launches.append({"device": device, "stream": stream, "grid": (gx, gy, gz), "arguments": data})
        if self.launches[-2:-1] == self.launches[-1:]:  # as when it is timed
            return
        arguments = Allocation("the arguments", np.frombuffer(data + bytes(-len(data) % 64), np.uint8))
        blocks = [Allocation(f"block {n}", block, writable=True) for n, block in enumerate(self.memory)]
        memory, lds = Memory([*blocks, arguments], 2), lds + self.declared_lds(function)
        dispatch = Dispatch((gx, gy, gz), (bx, by, bz), lds, address_of(len(blocks)))
        outcome = run(program, dispatch, memory, Origins({}))
        assert outcome.finished and not outcome.findings, outcome.findings
        for number, block in enumerate(self.memory):
            block[:] = memory.data[memory.span(number)]
        self.after_launch()

    def _answer(self, name, numbers, data):
        method = getattr(self, name)
        parameters = inspect.signature(method).parameters
        try:
            result = method(*(data if p == "data" else numbers.pop(0) for p in parameters))
        except WrongGpu:
            return _ANSWER.pack(_NO_BINARY_FOR_GPU, 0, 0)
        except Exception as fault:
            self.faults.append(fault)
            return _ANSWER.pack(_UNKNOWN, 0, 0)
        if isinstance(result, bytes):
            return _ANSWER.pack(0, 0, len(result)) + result
        return _ANSWER.pack(0, result or 0, 0)

    def serve(self, calls, answers):
        with open(calls, "rb") as calls, open(answers, "wb") as answers:
            while head := calls.read(_CALL.size):
                name, *numbers, size = _CALL.unpack(head)
                answers.write(self._answer(name.rstrip(b"\0").decode(), numbers, calls.read(size)))
                answers.flush()


@pytest.fixture(scope="session")
def mock_runtime(tmp_path_factory):
    library = tmp_path_factory.mktemp("hip") / "libamdhip64-mock.so"
    source = Path(__file__).with_suffix(".cpp")
    subprocess.run([*COMPILE, "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.fixture(scope="session")
def emitted(tmp_path_factory):
    """The folder of one of KERNELS."""

    @cache
    def folder(name):
        path = tmp_path_factory.mktemp(name)
        api.emit(KERNELS[name], path, size=(33, 20, 64), host=True, max_ways=None, engine="enumerate")
        return path

    return folder


@pytest.fixture
def gpus(monkeypatch):
    """A program that is to reach them must inherit `pipes`."""
    (calls, to_gpus), (from_gpus, answers), gpus = os.pipe(), os.pipe(), Gpus()
    gpus.pipes = to_gpus, from_gpus
    monkeypatch.setenv("MOCK_HIP", f"{to_gpus} {from_gpus}")
    server = threading.Thread(target=gpus.serve, args=(calls, answers), daemon=True)
    server.start()
    yield gpus
    os.close(to_gpus)
    server.join()
    os.close(from_gpus)
    if gpus.faults:
        raise gpus.faults[0]
