"""GEMMs under contracts: proved to compute their product at every size, or refuted with a witness."""

import json
import random
import re
from pathlib import Path

import pytest

from ldsproof import api
from ldsproof.asm.cfg import Code
from ldsproof.asm.source import read_kernels
from ldsproof.errors import InputError
from ldsproof.kernels.contract import Contract
from ldsproof.prove.kernel.study import Study
from ldsproof.prove.kernel.tiles import by_tiles
from ldsproof.prove.lift.plan import Plan
from ldsproof.prove.verdict import Options
from ldsproof.status import Status
from tests.asm.building import needs, run
from tests.every_launch.support import assert_refuted
from tests.support import SHARED, needs_shared

SOURCE = Path(__file__).with_name("gemms.hip")
# The step of K, the type of D, and the sizes at which the bad one fails.
TWINS = {
    "ragged_edge": (32, "f16", lambda at: at["N"] % 32 == 21),
    "k_tail": (8, "f32", lambda at: at["K"] % 32 == 24),
    "descriptor_end": (1, "f32", lambda at: at["K"] % 2),
    "wrapped_rows": (32, "f32", lambda at: at["M"] == 21),
}


def contract(k_step, result):
    sizes = {
        "M": {"min": 1, "max": 4096},
        "N": {"min": 1, "max": 4096},
        "ld": {"min": 8, "max": 8192, "step": 8},
    }
    operands = [
        {"role": role, "dtype": "f16", "shape": [rows, "K"], "strides": ["ld", 1]}
        for role, rows in ("AM", "BN")
    ]
    return {
        "parameters": {**sizes, "K": {"min": k_step, "max": 8192, "step": k_step}},
        "assume": "ld >= K",
        "grid": ["(M + 31) // 32", "(N + 31) // 32"],
        "args": [
            *operands,
            {"role": "D", "dtype": result, "shape": ["M", "N"], "strides": ["N", 1]},
            *({"dtype": "i32", "value": name} for name in ("M", "N", "K", "ld")),
        ],
    }


def assert_wrong(path, **options):
    verdict = api.prove(path, max_ways=None, **options)
    kinds = [result.kind for result in verdict.report.results if result.status is Status.REFUTED]
    assert kinds, verdict.failures
    first, *_ = (assert_refuted(verdict, path, kind) for kind in kinds)
    return first["launch"]["at"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The good kernels, and the bad ones."""
    flags = ("-xhip", "-nogpuinc", "-nogpulib", "--cuda-device-only", "--no-gpu-bundle-output", "-O3")
    paths = [tmp_path_factory.mktemp("gemms") / f"{is_bad}.co" for is_bad in (0, 1)]
    for path in paths:
        run("clang", *flags, f"-DBAD={path.stem}", "--offload-arch=gfx950", "-o", path, SOURCE)
    return paths


@needs("clang", "ld.lld", "llvm-objdump")
@pytest.mark.parametrize("name", TWINS)
def test_twins(name, built):
    options = {"symbol": name, "launch": contract(*TWINS[name][:2])}
    api.assert_proved(built[0], max_ways=None, **options)
    assert TWINS[name][2](assert_wrong(built[1], **options))


@needs("clang", "ld.lld", "llvm-objdump")
def test_the_stride_of_a_batch_may_be_a_product(built):
    launch = contract(32, "f32")
    launch["parameters"]["batch"] = {"min": 1, "max": 8}
    launch["grid"].append("batch")
    for tensor in launch["args"][:3]:
        tensor["strides"].insert(0, f"{tensor['shape'][0]} * {tensor['strides'][0]}")
        tensor["shape"].insert(0, "batch")
    api.assert_proved(built[0], symbol="dense_batches", launch=launch)
    at = assert_wrong(built[1], symbol="dense_batches", launch=launch)
    assert at["batch"] > 1 and at["M"] != at["N"]


@needs("clang", "ld.lld", "llvm-objdump")
def test_the_result_is_the_expression_of_the_contract(built):
    launch = contract(32, "f32")
    launch["args"].append({"role": "C", "dtype": "f16", "shape": ["M", "N"], "strides": ["N", 1]})
    launch["args"] += [
        {"role": "alpha", "dtype": "f32", "value": 2},
        {"role": "beta", "dtype": "f32", "value": -3},
    ]
    api.assert_proved(built[0], symbol="scaled", launch=launch)
    assert_wrong(built[1], symbol="scaled", launch=launch)
    assert_wrong(built[0], symbol="scaled", launch=launch | {"activation": "relu"})
    assert_wrong(built[0], symbol="k_tail", launch=launch)


@needs_shared
@pytest.mark.parametrize(
    "case", ["gemm-ring-gfx950", "gemm-ring-gfx1250", "epilogue-scratch", "store-offset-wrap"]
)
def test_shared_cases(case):
    folder = SHARED / "cases" / case
    verdict = api.assert_proved(folder / "good.s", launch=folder / "contract.json", max_ways=None)
    assert {"coverage", "agreement", "result"} < {result.kind for result in verdict.report.results}
    if case != "gemm-ring-gfx950":  # its witness takes as long as its twin's, and shows the same
        assert_wrong(folder / "bad.s", launch=folder / "contract.json")


@needs_shared
def test_a_triton_gemm_needs_its_contract():
    path = SHARED / "kernels/any-size/gfx950-gemm-tn.s"
    launches = json.loads(path.with_suffix(".json").read_text())
    api.assert_proved(path, launch=launches)
    launches["parameters"]["K"] = {"min": 1, "max": 16384}
    assert assert_wrong(path, launch=launches)["K"] % 8


@needs_shared
def test_tiles_that_are_found_by_division():
    path = SHARED / "kernels/any-size/gfx950-gemm-nn-grouped.s"
    api.assert_proved(path, launch=path.with_suffix(".json"), max_ways=None)


@needs_shared
@pytest.mark.parametrize(
    ("old", "new"),
    [("", ""), ("s_min_i32 s3, s3, 4", "s_min_i32 s3, s3, 3"), ("s_min_i32 s3, s3, 4", "s_mov_b32 s3, 4")],
)
def test_a_mapping_must_take_each_tile_once(old, new, tmp_path):
    good, path = SHARED / "kernels/any-size/gfx950-gemm-nn-grouped.s", tmp_path / "k.s"
    path.write_text(good.read_text().replace(old, new))
    [program], options = read_kernels(str(path), None, None), Options(max_ways=None)
    launches = Contract(
        program, json.loads(good.with_suffix(".json").read_text()), "", options.budget
    ).launches
    assert bool(by_tiles(Study(Plan(Code(program), follows="memory"), launches, options).evidence)) == (
        not old
    )


def edited(line, draw):
    """Another number or register, or another opcode of the same form."""
    swaps = {
        "add": "sub",
        "and": "or",
        "or": "xor",
        "lshl": "lshr",
        "lt": "le",
        "gt": "ge",
        "f16": "bf16",
        "scc1": "scc0",
    }
    edits = [
        (found, str(max(int(found[0]) + draw.choice((-1, 1, 16)), 0)))
        for found in re.finditer(r"(?<=[ sv:])\d+\b(?![]:])", line)
    ]
    edits += [(found, swaps[found[0]]) for found in re.finditer(f"(?<=_)({'|'.join(swaps)})(?![a-q])", line)]
    found, new = draw.choice(edits) if edits else (None, "")
    return f"{line[: found.start()]}{new}{line[found.end() :]}" if found else ""


@needs_shared
@pytest.mark.parametrize("case", ["epilogue-scratch", "store-offset-wrap"])
def test_no_edit_that_fails_an_audit_is_proved(case, tmp_path):
    folder, path, draw = SHARED / "cases" / case, tmp_path / "mutant.s", random.Random(0)
    lines, launches = (
        (folder / "good.s").read_text().splitlines(),
        json.loads((folder / "contract.json").read_text()),
    )
    text = json.dumps({key: value for key, value in launches.items() if key != "parameters"})
    statuses = []
    for number in draw.choices([n for n, line in enumerate(lines) if re.match(r"\s+[a-z]+_", line)], k=30):
        path.write_text("\n".join([*lines[:number], edited(lines[number], draw), *lines[number + 1 :]]))
        try:
            statuses.append(api.prove(path, launch=launches, max_ways=None, budget=2_000_000).status)
        except InputError:
            continue
        for k in (32, 64, 160) if statuses[-1] is Status.PROVED else ():
            values = {"K": k, "2 * K": 2 * k, "ldd": 20, "4 * ldd": 80}
            launch = json.loads(
                re.sub('"(K|2 . K|ldd|4 . ldd)"', lambda found, values=values: str(values[found[1]]), text)
            )
            assert api.audit(path, launch), (number + 1, path.read_text().splitlines()[number])
    assert statuses.count(Status.REFUTED) >= 15
