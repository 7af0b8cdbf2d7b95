"""Layouts that differ from a right one in a single constant or operator of a single formula."""

from dataclasses import replace

from ldsproof.emit import emit_kernel
from ldsproof.errors import InputError
from ldsproof.model.expr import apply, index
from ldsproof.prove import prove_layout
from tests.kernels.support import QUICK, run, wrong_findings

OTHER_OPERATOR = {"xor": "or", "or": "and", "and": "xor", "div": "rem", "rem": "div", "lt": "eq", "eq": "lt"}


def perturbed(formula, top=True):
    if top or formula.op == "const":
        yield formula + 1
    if formula.op == "const" and formula.lo > 1:
        yield index(2 * formula.lo)
    changes = [(OTHER_OPERATOR[formula.op], formula.args)] if formula.op in OTHER_OPERATOR else []
    for n, arg in enumerate(formula.args):
        changes += [
            (formula.op, (*formula.args[:n], new, *formula.args[n + 1 :])) for new in perturbed(arg, False)
        ]
    for op, args in changes:
        try:
            yield apply(op, *args)
        except InputError:  # such as a divisor that has become 0
            continue


def _in_fields(thing, names):
    for name in names:
        value = getattr(thing, name)
        for n, formula in enumerate(value if isinstance(value, tuple) else [value]):
            for new in perturbed(formula) if formula is not None else ():
                changed = (*value[:n], new, *value[n + 1 :]) if isinstance(value, tuple) else new
                yield f"{name} = {new}", replace(thing, **{name: changed})


def _of_tensor(tensor):
    for write in tensor.writes:
        for what, new in _in_fields(
            write, ("base", "offset", "source", "row", "k", "position", "second_offset")
        ):
            yield (
                f"write {what}",
                replace(tensor, writes=tuple(new if w is write else w for w in tensor.writes)),
            )
    (read,) = tensor.reads
    for what, new in _in_fields(read, ("base", "offset", "second_offset")):
        yield f"read {what}", replace(tensor, reads=(new,))
    for what, new in _in_fields(read.use, ("picks", "position", "row", "k", "lane")):
        yield f"use {what}", replace(tensor, reads=(replace(read, use=new),))


def mutants(layout):
    """(description, layout) pairs."""
    layout = replace(layout, tail=None)
    for tensor in layout.tensors:
        for what, new in _of_tensor(tensor):
            yield (
                f"{tensor.name} {what}",
                replace(layout, tensors=tuple(new if t is tensor else t for t in layout.tensors)),
            )
    for what, new in _in_fields(layout.buffers, ("mask",)):
        yield what, replace(layout, buffers=new)
    for what, new in _in_fields(layout.product, ("row_order", "part")):
        yield what, replace(layout, product=new)


def refutations(layout, every=1, options=QUICK):
    """The kinds that refute each mutant. One that is proved must still give a kernel that runs right."""
    found = []
    for what, mutant in list(mutants(layout))[::every]:
        report = prove_layout(mutant, options)
        assert report.status in ("proved", "refuted"), what
        if report.status == "proved":
            assert wrong_findings(run(emit_kernel(mutant))) == [], what
        found.append({result.kind for result in report.failures if result.status == "refuted"})
    return found
