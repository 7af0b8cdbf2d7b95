"""The only module that talks to Z3."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from ldsproof.model.expr.evaluate import Point
from ldsproof.prove.engine.smt import Query

# Integer arithmetic can work for minutes without using up units. A query normally ends long before this.
_LEAST_MILLISECONDS, _UNITS_PER_MILLISECOND = 8000, 200


class Undecided(Exception):
    """The procedure gave up. This is never a pass."""


@cache
def _z3() -> Any:
    """A run that only enumerates never pays for this import."""
    import z3

    z3.set_param("ctrl_c", False)  # or Z3 swallows the interrupt, and its query seems undecided
    return z3


def _check(text: str, budget: int) -> Any:
    """A model of the assertions, or None if there is none."""
    z3 = _z3()
    solver = z3.SimpleSolver()
    solver.set("rlimit", budget)
    solver.from_string(text)
    answer = solver.check()
    if answer == z3.unknown:
        raise Undecided(f"Z3 gave up within its budget of {budget:,} units")
    return solver.model() if answer == z3.sat else None


def counterexample(query: Query, budget: int) -> Point | None:
    model = _check(query.text, budget)
    if model is None:
        return None
    values = {symbol.name(): model[symbol].as_long() for symbol in model if symbol.name() in query.symbols}
    # The model leaves out a variable whose value does not matter.
    return query.point(
        [values.get(name, v.lo) for name, v in zip(query.symbols, query.variables, strict=True)]
    )


def premises_hold_somewhere(query: Query, budget: int) -> bool:
    return _check(query.premises, budget) is not None


def _solvers(is_linear: bool, has_outputs: bool) -> Iterator[Any]:
    """Z3's older simplex is much the faster on integers with large coefficients, but gives up on some."""
    z3 = _z3()
    if is_linear and not has_outputs:
        steps = ("simplify", "propagate-values", "solve-eqs", "simplify")
        yield z3.Then(*steps, z3.With("smt", **{"arith.solver": 2})).solver()
    for simplex in (2, 6) if is_linear else (6,):
        solver = z3.SimpleSolver()
        solver.set("arith.solver", simplex)
        yield solver


def solutions(text: str, names: Sequence[str], budget: int, is_linear: bool = False) -> Iterator[list[int]]:
    """Each set of values that some constants can take."""
    z3 = _z3()
    for solver in _solvers(is_linear, bool(names)):
        solver.set("rlimit", budget)
        solver.set("timeout", _LEAST_MILLISECONDS + budget // _UNITS_PER_MILLISECOND)
        solver.from_string(text)
        if (answer := solver.check()) != z3.unknown:
            break
    symbols = {symbol.name(): symbol for symbol in solver.model()} if names and answer == z3.sat else {}
    constants = [symbols[name]() for name in names if symbols]
    while answer == z3.sat:
        model = solver.model()
        values = [model[constant].as_long() for constant in constants]
        yield values
        solver.add(z3.Or([constant != value for constant, value in zip(constants, values, strict=True)]))
        answer = solver.check()
    if answer == z3.unknown:
        raise Undecided(f"Z3 gave up within its budget of {budget:,} units")


@cache
def _idle_solver() -> Any:
    """The statistics of any solver count the units of all."""
    z3 = _z3()
    solver = z3.SimpleSolver()
    solver.check()
    return solver


def units_spent() -> int:
    """By all queries of this process so far."""
    return int(_idle_solver().statistics().get_key_value("rlimit count"))
