"""Faults put into the printed text of a right kernel."""

import re
from dataclasses import replace

import pytest

from ldsproof.emit.loop import CLEARING
from ldsproof.model.gemm.annotations import LOOP, LOOP_END, TAIL_END
from ldsproof.prove import prove_kernel
from ldsproof.prove.emitted import hazard, ordering
from ldsproof.prove.emitted.program import read_program
from tests.kernels.mutants import LAYOUTS, kernel_of, status_of, troubles
from tests.kernels.support import QUICK, positions, refuted_kinds, run, with_line


def edited(kernel, position, old, new):
    assert re.search(old, kernel.code[position].text)
    return with_line(kernel, position, re.sub(old, new, kernel.code[position].text))


@pytest.mark.parametrize(
    "name",
    sorted(LAYOUTS.keys() - {"gfx950-uneven", "gfx950-bf16-out", "gfx1250-far", "checked", "two-barriers"}),
)
def test_no_wait_barrier_or_nop_can_be_deleted(name):
    kernel, tried = kernel_of(name), set()
    stop = positions(kernel, "buffer_store")[8] if name == "gfx1250-banks" else None  # the rest repeats
    for position, line in enumerate(kernel.code[:stop]):
        op = line.text.split()[0]
        if op.startswith(("s_wait", "s_barrier", "s_nop", "v_nop")):
            program = read_program(with_line(kernel, position, None))
            spacing = op in ("s_nop", "v_nop", "s_wait_xcnt")
            results = hazard.results(program) if spacing else [ordering.result(program)]
            assert any(result.status == "refuted" for result in results), f"line {position}: {line.text}"
            tried.add(op[:6])
    assert {"s_wait", "s_barr"} <= tried


@pytest.mark.parametrize("name", ["gfx950", "gfx1250", "stores"])
def test_no_wait_can_be_weakened(name):
    kernel = kernel_of(name)
    for position in positions(kernel, "s_wait", stop=LOOP_END):
        text = kernel.code[position].text
        for count in re.finditer(r"\d+", text):
            weaker = text[: count.start()] + str(int(count[0]) + 1) + text[count.end() :]
            if weaker != text and "(16)" not in weaker:
                assert (
                    ordering.result(read_program(with_line(kernel, position, weaker))).status == "refuted"
                ), weaker


def changed_lines(kernel):
    """Each number of each instruction that makes or uses an address, one at a time."""
    for position, line in enumerate(kernel.code):
        if line.comment and not line.text.startswith(("s_load", "s_mov_b64")):
            for number in re.finditer(r"(?<=[ :])(0x[0-9a-f]+|\d+)\b(?![\]:])", line.text):
                value = int(number[0], 0)
                changed = value ^ 1 if value < 8 else value * 2 % 2**32
                yield position, f"{line.text[: number.start()]}{changed}{line.text[number.end() :]}"


@pytest.mark.parametrize(("name", "every"), [("gfx950", 3), ("gfx1250", 3), ("mx", 11), ("stores", 9)])
def test_each_change_to_the_lowered_code_is_refuted_unless_it_changes_nothing(name, every):
    kernel, verdicts = kernel_of(name), []
    for position, text in list(changed_lines(kernel))[::every]:
        mutant = with_line(kernel, position, text)
        verdicts.append(status_of(mutant) != "proved")
        if not verdicts[-1]:
            assert troubles(mutant) == [], text
    assert sum(verdicts) > 0.9 * len(verdicts) > 20


def test_a_register_that_stays_in_its_buffer_is_a_swap_fault():
    """As in ROCm/rocm-libraries#9404: the register for offsets above 64 KiB is not swapped."""
    kernel = kernel_of("gfx1250-far")
    swaps = positions(kernel, "A.read_address swap", LOOP, LOOP_END)
    assert len(swaps) == 2
    mutant = with_line(kernel, swaps[1], None)
    assert "swap" in refuted_kinds(mutant)
    assert run(mutant).status == "failed"


@pytest.mark.parametrize("k", [96, 160])
def test_a_tail_that_reads_the_other_buffer_is_a_swap_fault(k):
    """As in ROCm/rocm-libraries#8406."""
    kernel = kernel_of("gfx950")
    swaps = tuple(kernel.code[n] for n in positions(kernel, "read_address swap", LOOP, LOOP_END))
    start = positions(kernel, "s_cbranch", LOOP_END, TAIL_END)[0] + 1
    mutant = replace(kernel, code=kernel.code[:start] + swaps + kernel.code[start:])
    assert refuted_kinds(mutant) == {"swap"}
    assert run(mutant, (32, 32, k + 16)).status == "failed"


def test_a_barrier_that_does_not_wait_for_reads_is_an_ordering_fault():
    """As in ROCm/rocm-libraries#8204: the wait comes after the barrier, not before it."""
    kernel = kernel_of("gfx1250")
    signal = positions(kernel, "s_barrier_signal", LOOP, LOOP_END)[0]
    wait, *barrier = kernel.code[signal - 1 : signal + 2]
    assert wait.text == "s_wait_dscnt 0"
    code = (*kernel.code[: signal - 1], *barrier, wait, *kernel.code[signal + 2 :])
    mutant = replace(kernel, code=code)
    (failure,) = (result for result in prove_kernel(mutant, QUICK) if result.status != "proved")
    assert failure.kind == "ordering"
    assert "may still be reading that buffer" in failure.counterexample.message
    assert "ordering" in {finding.kind for finding in run(mutant).findings}


def test_a_wait_on_the_wrong_counter_is_an_ordering_fault():
    kernel = kernel_of("gfx1250")
    wait = positions(kernel, "s_wait_tensorcnt", LOOP, LOOP_END)[0]
    assert refuted_kinds(edited(kernel, wait, "tensorcnt", "loadcnt")) == {"ordering"}


@pytest.mark.parametrize(
    ("name", "wanted", "old", "new", "kind"),
    [
        ("gfx950", "buffer_load_dwordx4", "offen", "offen offset:4096", "hazard"),
        ("gfx950", "s_nop", r"\d+", "16", "hazard"),
        ("gfx1250", "s_wait_dscnt", r"\d+", "64", "hazard"),
        ("gfx950", CLEARING, r"v\d+", "v255", "hazard"),
        ("gfx950", "buffer_load_dwordx4", ", 0 offen", ", s2 offen", "lowering"),
        ("gfx950", "s_cbranch_scc1", "scc1", "scc0", "lowering"),
        ("gfx950", "v_mfma", "bf16", "f16", "lowering"),
        ("mx", "op_sel:[1,0,0]", r"op_sel:\[1", "op_sel:[0", "lowering"),
        ("mx", "v_mfma", "cbsz:4", "cbsz:0", "lowering"),
        ("gfx1250-banks", "s_set_vgpr_msb 80", "80", "0", "hazard"),
    ],
)
def test_other_faults_are_found_under_their_kind(name, wanted, old, new, kind):
    kernel = kernel_of(name)
    assert kind in refuted_kinds(edited(kernel, positions(kernel, wanted)[0], old, new))


@pytest.mark.parametrize("wanted", ["v_mfma", "buffer_store", " lds", "ds_read", "A.tail_mask", CLEARING])
def test_no_work_can_be_left_out(wanted):
    kernel = kernel_of("gfx950-uneven")
    assert refuted_kinds(with_line(kernel, positions(kernel, wanted)[-1], None))


def test_a_failure_names_its_line_and_the_values_that_show_it():
    kernel = kernel_of("gfx950-uneven")
    position = positions(kernel, "offset:2048")[0]
    mutant = edited(kernel, position, "2048", "2064")
    failure = prove_kernel(mutant)[0]
    values = failure.counterexample.values
    assert (failure.kind, failure.tensor, values["found"] - values["expected"]) == ("lowering", "A", 16)
    assert "offset:2064" in mutant.text.splitlines()[values["line"] - 1]


def test_a_bank_switch_must_repeat_the_setting_before_it():
    kernel = kernel_of("gfx1250-banks")
    switches = {n: int(kernel.code[n].text.split()[1], 0) for n in positions(kernel, "s_set_vgpr_msb")}
    values = list(switches.values())
    assert [value >> 8 for value in values] == [0] + [value % 256 for value in values[:-1]]
    position = next(n for n, value in switches.items() if value >> 8)
    mutant = with_line(kernel, position, f"s_set_vgpr_msb {switches[position] % 256}")
    assert refuted_kinds(mutant) == {"hazard"}


def test_two_loads_into_one_register_need_a_wait_between_them_on_gfx1250():
    kernel = kernel_of("gfx1250")
    first, second = positions(kernel, "buffer_load_b32", LOOP_END)[:2]
    mutant = edited(kernel, second, r"(?<=b32 )v\d+,", kernel.code[first].text.split()[1])
    result = ordering.result(read_program(mutant))
    assert (
        result.status == "refuted" and f"line {kernel.first_line + second}," in result.counterexample.message
    )


def test_gfx1250_has_no_bare_f8f6f4_instruction():
    kernel = kernel_of("gfx1250-tail")
    products = [kernel.code[n].text for n in positions(kernel, "v_wmma")]
    assert all(text.startswith("v_wmma_scale_") and ", 0, 0 matrix_a_fmt" in text for text in products)
    bare = with_line(kernel, positions(kernel, "v_wmma")[0], re.sub("_scale|, 0, 0", "", products[0]))
    assert status_of(bare) == "refuted"
