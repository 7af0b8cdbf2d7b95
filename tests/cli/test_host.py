"""The host program links against the real HIP runtime, and runs against a mock whose GPU is the emulator."""

import json
import os
import shlex
import struct
import subprocess
from functools import cache
from pathlib import Path

import pytest

from tests.cli.mock_hip import COMPILE, KERNELS, needs_hip
from tests.cli.support import ldsproof, write
from tests.support import needs_llvm

pytestmark = [needs_hip, needs_llvm]


@pytest.fixture(scope="module")
def program(emitted, mock_runtime):
    @cache
    def compiled(name):
        host = emitted(name) / "host"
        subprocess.run([*COMPILE, "-c", f"{host}.cpp", "-o", f"{host}.o"], check=True)
        subprocess.run(["g++", f"{host}.o", mock_runtime, "-o", host], check=True)
        return host

    return compiled


def run(gpus, *words, **options):
    return subprocess.run(words, capture_output=True, text=True, pass_fds=gpus.pipes, timeout=60, **options)


def test_it_links_against_the_real_runtime(program):
    subprocess.run(["g++", f"{program('scaled')}.o", "-o", "host", "-lamdhip64"], check=True)
    assert b"gemm_mxfp4_tn_32x32x256" in Path("host").read_bytes()


def test_one_command_builds_it_and_runs_it_at_another_size(gpus, mock_runtime):
    assert ldsproof("emit", write("c.yaml", KERNELS["plain"]), "-o", "out", "--host").code == 0
    Path("hipcc").write_text(f'#!/bin/sh\n{shlex.join(COMPILE)} "$@" -O0 {shlex.quote(str(mock_runtime))}\n')
    Path("hipcc").chmod(0o755)
    ran = run(gpus, "sh", "out/host.cpp", "--size", "260,25,101", env={**os.environ, "HIPCC": "./hipcc"})
    # The mock says that the 20 timed launches took a microsecond.
    assert (ran.returncode, ran.stdout) == (0, "passed: 0.0001 ms a launch, 26.26 TFLOP/s\n"), ran.stderr
    assert [launch["grid"] for launch in gpus.launches] == [(9, 1, 1)] * 21


def test_without_flags_it_makes_the_launch_of_the_launch_file(gpus, program):
    host = program("scaled")
    Path("other.hsaco").write_bytes(host.with_name("kernel.hsaco").read_bytes())
    assert run(gpus, host, "other.hsaco", "3").returncode == 0 and len(gpus.launches) == 4
    args = json.loads(host.with_name("launch.json").read_text())["args"]
    form = "".join({"u32": "I", "f32": "f"}[arg["dtype"]] if "value" in arg else "8x" for arg in args)
    passed = struct.unpack_from(f"<{form}", gpus.launches[0]["arguments"])
    assert list(passed) == [arg["value"] for arg in args if "value" in arg]


@pytest.mark.parametrize(("name", "device", "alpha"), [("scaled", 0, "0.3"), ("sparse", 2, "3")])
def test_it_tells_a_right_result_from_a_wrong_one(gpus, program, name, device, alpha):
    gpus.device = device
    words = program(name), "--size", "37,7,288", "--batch", "2", "--alpha", alpha, "--beta", "-2"
    ran = run(gpus, *words)
    assert (ran.returncode, ran.stdout[:7]) == (0, "passed:"), ran.stdout

    def spoil():
        d = gpus.memory[-(len(gpus.memory) // 2 - 3)]  # this run allocated A, B, C and D first
        d[(2 * 37 * 7 - 1) * (2 if name == "scaled" else 4) + 1] ^= 1

    gpus.after_launch = spoil
    ran = run(gpus, *words)
    assert ran.returncode == 1 and ran.stdout.startswith("D[1, 36, 6] is") and "1 of 518" in ran.stdout


@pytest.mark.parametrize("name", ["fused", "split"])
def test_it_checks_the_whole_epilogue(gpus, program, name):
    words = program(name), "--size", "19,40,72", "--batch", "2", "--alpha", "0.3", "--beta", "-2"
    assert run(gpus, *words).stdout.startswith("passed:")
    d = len(gpus.memory) + 3  # the next run allocates A, B, C and D first
    gpus.after_launch = lambda: gpus.memory[d].fill(0)
    assert run(gpus, *words).stdout.startswith("D[0, 0, ")


@pytest.mark.parametrize(
    ("name", "words", "told"),
    [
        ("scaled", "--size 8,8,48", "K is 48, but the contract needs a multiple of 32 from 0 to"),
        ("scaled", "--size 0,8,32", "M is 0, but the contract needs a value from 1 to"),
        ("scaled", "--size 70000,70000,32 --batch 2", "batchStrideC is 4900000000, but"),
        ("scaled", "--size 8,8", "cannot read --size 8,8\nusage:"),
        ("scaled", "--fast", "cannot read --fast"),
        ("scaled", "--alpha 1e39", "--alpha: is no finite number"),
        ("sparse", "--beta 0.5", "--beta: this kernel sums 32-bit integers"),
        ("sparse", "", "failed: hipErrorNoBinaryForGpu"),
    ],
)
def test_it_refuses_what_it_cannot_launch(gpus, program, name, words, told):
    ran = run(gpus, program(name), *words.split())
    assert ran.returncode == 2 and told in ran.stderr and not gpus.launches
