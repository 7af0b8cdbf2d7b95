"""The formulas of a layout, by the names under which users see them and give them back."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from ldsproof.model.expr import ONE, Index, apply, by_name, index, variable, weighted_sum
from ldsproof.model.expr.evaluate import Grid, domain_size
from ldsproof.model.layout import REGISTER, Access, Layout, Tensor, Write, toggle_mask
from ldsproof.model.placement import address

TAIL = "tail_"
ADDRESS = variable("address", 1 << 20)  # what a swap mask is written in
_MAX_REGISTERS = 1 << 20  # that are tried, to see whether all have the same mask


def named_formulas(layout: Layout) -> dict[str, dict[str, Index]]:
    """By tensor. A formula of the tail loop is listed, as `tail_...`, where it is not the main loop's."""
    mask, found = swap_mask(layout), {}
    for tensor in layout.tensors:
        formulas = loop_formulas(tensor, layout)
        if mask is not None and "read_address" in formulas:
            formulas["swap_mask"] = mask
        if layout.tail:
            in_tail = loop_formulas(layout.tail.by_name[tensor.name], layout.tail)
            formulas |= {TAIL + name: f for name, f in in_tail.items() if f is not formulas.get(name)}
        found[tensor.name] = {name: _in_users_names(f, layout) for name, f in formulas.items()}
    return found


def loop_formulas(tensor: Tensor, layout: Layout) -> dict[str, Index]:
    """Those of the accesses, then the scheme's pieces. A second read has `read_address[1]`."""
    formulas = {
        f"{name}[{number}]" if number else name: formula
        for accesses in (tensor.writes, tensor.reads)
        for number, access in enumerate(accesses)
        for name, formula in _access_formulas(access, layout)
    }
    return formulas | {name: index(f) for name, f in tensor.formulas.items() if name not in formulas}


def _access_formulas(access: Access, layout: Layout) -> Iterator[tuple[str, Index]]:
    bypasses_lds = access.instruction.path == "global"
    yield "global_offset" if bypasses_lds else f"{access.role}_address", address(access, layout.threads)
    if access.active is not ONE:
        yield f"{access.role}_active", access.active
    if isinstance(access, Write) and access.source is not None:
        yield "global_offset", access.source


def swap_mask(layout: Layout) -> Index | None:
    """What takes an address register to the other of two buffers: a constant if one serves them all."""
    buffers = layout.buffers
    if buffers.count != 2:
        return None
    mask = toggle_mask(buffers.stride) if buffers.mask is None else buffers.mask
    general, values = mask.subs({REGISTER: ADDRESS}), set()
    for access in (access for tensor in layout.tensors for access in tensor.lds_accesses):
        own = mask.subs({REGISTER: access.base + access.offset})
        variables = by_name(own.variables)
        if domain_size(variables) > _MAX_REGISTERS:
            return general
        table = Grid(variables).sparse(own)
        values |= {int(table.min()), int(table.max())}
    return index(values.pop()) if len(values) == 1 else general


def _in_users_names(formula: Index, layout: Layout) -> Index:
    """A layout file's reader brackets some names, and counts the steps of a parameter, not its values."""
    steps = {}
    for name, parameter in layout.parameters:
        if parameter.args:
            [(step, counter)], rest = parameter.linear()
            steps[counter] = step, variable(name, len(parameter.values), parameter.lo) - rest

    @cache
    def scaled(scale: int, term: Index) -> Index:
        factors = list(term.args if term.op == "mul" else (term,))
        for position, factor in enumerate(factors):
            if factor in steps and scale % steps[factor][0] == 0:
                scale, factors[position] = scale // steps[factor][0], steps[factor][1]
            else:
                factors[position] = renamed(factor)
        return apply("mul", scale, *factors)

    def renamed(node: Index) -> Index:
        if node in steps:
            return steps[node][1] // steps[node][0]
        if node.op == "var":
            return variable(node.name.strip("()"), len(node.values), node.lo)
        return apply(node.op, *map(visit, node.args))

    def visit(node: Index) -> Index:
        terms, constant = node.linear()
        return weighted_sum(((1, scaled(scale, term)) for scale, term in terms), constant)

    return formula if all(v.name.isidentifier() for v in formula.variables) else visit(formula)
