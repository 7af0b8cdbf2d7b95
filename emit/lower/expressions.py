"""Index -> instructions.

What does not depend on the lane goes to the scalar unit, and what does not depend on the iteration
goes ahead of the loop. Sums are split along those lines, so that their parts are shared. Operations
are fused where the target has an instruction for two. None of this is trusted: the prover checks
the result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from math import gcd

from ldsproof.emit.isa import Instruction, Operand
from ldsproof.emit.lower.builder import Builder, is_vector
from ldsproof.emit.lower.known import Known, Tables
from ldsproof.errors import Unsupported
from ldsproof.model.expr import ONE, OPERATIONS, ZERO, Index, apply, index, weighted_sum
from ldsproof.model.expr.polynomial import by_run_time_factor, expand
from ldsproof.model.hardware.registers import Register
from ldsproof.model.hardware.targets import WORD
from ldsproof.model.rounding import ceil_div

Terms = list[tuple[int, Index]]

_U16, _U24 = 1 << 16, 1 << 24
# scalar and vector instruction
_BINARY = {
    "add": ("s_add_u32", "v_add_u32"),
    "sub": ("s_sub_u32", "v_sub_u32"),
    "mul": ("s_mul_i32", "v_mul_lo_u32"),
    "and": ("s_and_b32", "v_and_b32"),
    "or": ("s_or_b32", "v_or_b32"),
    "xor": ("s_xor_b32", "v_xor_b32"),
    "min": ("s_min_i32", "v_min_i32"),
    "max": ("s_max_i32", "v_max_i32"),
    "shl": ("s_lshl_b32", "v_lshlrev_b32"),
    "shr": ("s_lshr_b32", "v_lshrrev_b32"),
    "sar": ("s_ashr_i32", "v_ashrrev_i32"),
}
_BITWISE = ("and", "or", "xor")


def _log2(value: int) -> int | None:
    return value.bit_length() - 1 if value > 0 and value.bit_count() == 1 else None


def _require(fits: bool, formula: Index) -> None:
    if not fits:
        raise Unsupported(
            f"`{formula}` ranges from {formula.lo} to {formula.hi}, which one register cannot hold"
        )


def _signed(*formulas: Index) -> tuple[Index, ...]:
    for formula in formulas:
        _require(formula.lo >= -WORD // 2 and formula.hi < WORD // 2, formula)
    return formulas


@lru_cache(maxsize=1 << 10)
def _is_plain(formula: Index) -> bool:
    """Whether no compare is needed to form it."""
    if formula.op == "var" or formula.is_fixed:
        return True
    is_field = formula.op in ("div", "rem") and formula.args[0].hi < _U16
    return (is_field or formula.op in ("add", "mul")) and all(map(_is_plain, formula.args))


class Lowering:
    def __init__(
        self,
        builder: Builder,
        tables: Tables,
        inputs: Callable[[Index], Register | None],
        changing: frozenset[Index],
        thrifty: bool = False,
    ) -> None:
        """`inputs` gives the register of a variable. Formulas of the `changing` ones cannot be hoisted.
        If `thrifty`, constants are added last, so that values which differ by one share their registers."""
        self.thrifty = thrifty
        self.builder, self.tables, self._inputs, self._changing = builder, tables, inputs, changing
        self.hoisted: list[Instruction] = builder.code
        self._lasting, self._local = Known(tables), Known(tables)
        self._bound: dict[Index, Register] = {}
        self._in_place = False
        self._terms, self._split = cache(self._terms_of), cache(self._split_sum)

    def start_block(self, bound: Mapping[Index, Register] | None = None) -> None:
        """Forget all that was not hoisted. `bound` gives registers for the changing variables."""
        self._local = Known(self.tables)
        self._bound.update(bound or {})

    def keep(self, constant: int) -> None:
        """Put a constant into a vector register, for the selections that fall back on it."""
        self._bound[index(constant)] = self.vector(index(constant))

    def hoist(self, formulas: Iterable[Index]) -> None:
        """Form values for later, but let go of the steps that lead to them."""
        with self.apart():
            values = {formula: self.value(formula) for formula in formulas}
        for formula, value in values.items():
            if isinstance(value, Register):
                self._lasting.put(formula, value)

    def stop_hoisting(self) -> None:
        self._in_place = True

    @contextmanager
    def apart(self) -> Iterator[None]:
        """For code that may not run: nothing is hoisted out of it, or remembered after it."""
        before = self._in_place, self._local
        self._in_place, self._local = True, Known(self.tables)
        yield
        self._in_place, self._local = before

    def fleeting(self, formula: Index) -> Register:
        """A vector for one use, where registers are short: only the part that varies by lane is kept."""
        terms, constant = self._terms(formula)
        varying = weighted_sum(term for term in terms if self.tables.varies_by_lane(term[1]))
        kept = self.vector(varying)
        with self.apart():
            rest = self.value(weighted_sum(terms, constant) - varying)
        return kept if rest == 0 else self.binary("add", kept, rest)

    def is_changing(self, formula: Index) -> bool:
        return not self._changing.isdisjoint(formula.variables)

    @contextmanager
    def placing(self, formula: Index) -> Iterator[Known]:
        """Write where the formula belongs; yields where to remember it."""
        local = self._in_place or self.is_changing(formula)
        with self.builder.writing(self.builder.code if local else self.hoisted):
            yield self._local if local else self._lasting

    def value(self, formula: Index) -> Operand:
        """The formula modulo 2^32, as a constant or in a register that must not be changed."""
        held = self._held(formula)
        if held is not None:
            return held
        with self.placing(formula) as known:
            result = self._compute(formula, None)
        known.put(formula, result)
        return result

    def vector(self, formula: Index) -> Register:
        value = self.value(formula)
        if isinstance(value, Register) and value.is_vector:
            return value
        with self.placing(formula):
            return self.builder.valu("v_mov_b32", value)

    def assign(self, register: Register, formula: Index) -> Register:
        """Compute here and now, into a given register."""
        held = self._held(formula)
        if held is None and register.is_vector == self.tables.varies_by_lane(formula):
            return self.builder.move(self._compute(formula, register), register)
        return self.builder.move(self.value(formula), register)

    @contextmanager
    def first_values(self) -> Iterator[Callable[[Register, Index], None]]:
        """Yields a way to set up registers that change later. Until then, others may be made from them."""
        lent: list[Register] = []

        def initialise(register: Register, formula: Index) -> None:
            self.assign(register, formula)
            if self._held(formula) is None and register.is_vector == self.tables.varies_by_lane(formula):
                self._lasting.put(formula, register)
                lent.append(register)

        yield initialise
        for register in lent:
            self._lasting.forget(register)

    def _held(self, formula: Index) -> Operand | None:
        if formula.is_fixed:
            return formula.lo
        if (constant := self.tables.constant(formula)) is not None:
            return constant
        known = self._bound.get(formula) or self._lasting.get(formula) or self._local.get(formula)
        return known or self._inputs(formula)

    def binary(self, op: str, a: Operand, b: Operand, into: Register | None = None) -> Register:
        scalar, vector = _BINARY[op]
        if not (is_vector(a) or is_vector(b)):
            return self.builder.salu(scalar, a, b, into=None if into and into.is_vector else into)
        return self.builder.valu(vector, *((b, a) if "rev" in vector else (a, b)), into=into)

    def _compute(self, formula: Index, into: Register | None) -> Register:
        try:
            return self._operation(formula, into)
        except Unsupported:
            if self.tables.of(formula) is None:
                raise
            result = into or self.builder.new("V" if self.tables.varies_by_lane(formula) else "S")
            return self.builder.move(self.value(self.tables.respelt(formula)), result)

    def _operation(self, formula: Index, into: Register | None) -> Register:
        if self.tables.varies_by_lane(formula) and (recipe := self._lasting.one_step_to(formula)):
            return self.builder.valu(recipe.op, *recipe.sources, into=into)
        op, args = formula.op, formula.args
        if op in ("add", "mul"):
            return self._sum(formula, into)
        if op in ("div", "rem"):
            return self._divide(formula, into)
        if op == "select":
            return self._select(args[0], args[1], args[2], into)
        if op in ("lt", "eq"):
            return self._select(formula, ONE, ZERO, into)
        if op == "exp2":
            _require(formula.hi < WORD, formula)
            return self.binary("shl", 1, self.value(args[0]), into)
        if op in _BITWISE:
            return self._bitwise(formula, into)
        if op == "var":
            raise Unsupported(f"the kernel has no value for `{formula}`")
        a, b = map(self.value, _signed(*args))
        return self.binary(op, a, b, into)

    def _bitwise(self, formula: Index, into: Register | None) -> Register:
        for inner, c in (formula.args, formula.args[::-1]):
            fusable = inner.op in _BITWISE and self.tables.varies_by_lane(inner) and self._held(inner) is None
            if fusable and self.builder.target.name != "gfx942" and not self._lasting.one_step_to(inner):
                table = OPERATIONS[formula.op](OPERATIONS[inner.op](0xF0, 0xCC), 0xAA)
                sources = map(self.value, (*inner.args, c))
                return self.builder.valu("v_bitop3_b32", *sources, into=into, modifiers=f"bitop3:{table:#x}")
        a, b = map(self.value, formula.args)
        return self.binary(formula.op, a, b, into)

    def _terms_of(self, formula: Index) -> tuple[Terms, int]:
        """With a product such as (wave + lane // 8) * stride cut into its uniform and its varying part."""
        if not self.tables.varies_by_lane(formula) or self.tables.of(formula) is not None:
            return formula.linear()
        own = frozenset((self.tables.threads.wave, self.tables.threads.lane))
        pieces: Terms = []
        for factors, coefficient in by_run_time_factor(expand(formula), own).items():
            terms, _ = coefficient.linear()
            varying = weighted_sum(term for term in terms if self.tables.varies_by_lane(term[1]))
            pieces += [(1, apply("mul", part, *factors)) for part in (varying, coefficient - varying)]
        return weighted_sum(pieces).linear()

    def _sum(self, formula: Index, into: Register | None) -> Register:
        terms, constant = self._terms(formula)
        if self.thrifty and constant and self.is_changing(formula) and len(terms) > 1:
            return self.binary("add", self.value(formula - constant), constant, into)
        whole, minor, term, scale = self._split(formula)
        if minor is not ZERO and self._held(whole) is not None:
            return self.binary("add", self.value(whole), self.value(minor), into)
        return self._scaled(term, scale, minor, into)

    def _split_sum(self, formula: Index) -> tuple[Index, Index, Index, int]:
        """Cuts off what is the same in all lanes, or else in all iterations: it is cheaper, and shared.
        Returns the two parts, and the first again as a term and its scale."""
        terms, constant = self._terms(formula)
        is_major = self.tables.varies_by_lane if self.tables.varies_by_lane(formula) else self.is_changing
        major = [term for term in terms if is_major(term[1])] or terms
        minor = weighted_sum((term for term in terms if term not in major), constant)
        if minor is ZERO and len(major) > 1 and self._common_factor(major) == 1:
            last = max(major, key=lambda term: (term[1].op != "mul", _log2(term[0]) is not None, term[0]))
            major, minor = [last], weighted_sum(term for term in major if term is not last)
        scale = self._common_factor(major) if len(major) > 1 else major[0][0]
        return weighted_sum(major), minor, weighted_sum((c // scale, term) for c, term in major), scale

    @staticmethod
    def _common_factor(terms: Terms) -> int:
        """Only a power of two is worth taking out, since a shift fuses with the addition after it."""
        factor = gcd(*(c for c, _ in terms))
        return factor & -factor

    def _scaled(self, term: Index, scale: int, addend: Index, into: Register | None) -> Register:
        """term * scale + addend"""
        vector, shift = self.tables.varies_by_lane(term), _log2(abs(scale))
        if term.op == "mul" and (addend is ZERO or self._held(term) is None):
            first = max(term.args, key=lambda arg: (self.tables.varies_by_lane(arg), self.is_changing(arg)))
            others = list(term.args)
            others.remove(first)
            return self._multiply(first, apply("mul", scale, *others), addend, into)
        if shift is None or (scale < 0 and addend is ZERO):
            return self._multiply(term, index(scale), addend, into)
        if scale < 0:
            return self.binary("sub", self.value(addend), self.value(-scale * term), into)
        if addend is ZERO:
            return self.binary("shl", self.value(term), shift, into)
        if shift and vector:
            return self.builder.valu("v_lshl_add_u32", self.value(term), shift, self.value(addend), into=into)
        if 1 <= shift <= 4 and not self.tables.varies_by_lane(addend):
            return self.builder.salu(
                f"s_lshl{shift}_add_u32", self.value(term), self.value(addend), into=into
            )
        return self.binary("add", self.value(scale * term), self.value(addend), into)

    def _multiply(self, a: Index, b: Index, addend: Index, into: Register | None) -> Register:
        narrow = self.tables.varies_by_lane(a) and all(x.lo >= 0 and x.hi < _U24 for x in (a, b))
        if addend is ZERO:
            x, y = self.value(a), self.value(b)
            return (
                self.builder.valu("v_mul_u32_u24", x, y, into=into)
                if narrow
                else self.binary("mul", x, y, into)
            )
        if narrow and (b.is_fixed or self.tables.varies_by_lane(addend)):
            return self.builder.valu("v_mad_u32_u24", *map(self.value, (a, b, addend)), into=into)
        return self.binary("add", self.value(a * b), self.value(addend), into)

    def _divide(self, formula: Index, into: Register | None) -> Register:
        value, divisor = formula.args
        count = divisor.args[0] if divisor.op == "exp2" else None
        if divisor.is_fixed and (shift := _log2(divisor.lo)) is not None:
            count = index(shift)
        if count is None:
            return self._divide_by_constant(formula, into)
        if formula.op == "div":
            _require(count.hi < 32 and (0 <= value.lo <= value.hi < WORD or bool(_signed(value))), value)
            return self.binary("sar" if value.lo < 0 else "shr", self.value(value), self.value(count), into)
        if (
            value.op == "div"
            and count.is_fixed
            and self.tables.varies_by_lane(value)
            and not self._held(value)
        ):
            inner, below = value.args
            shift = _log2(below.lo) if below.is_fixed else None
            if shift is not None and shift + count.lo < 32:
                return self.builder.valu("v_bfe_u32", self.value(inner), shift, count.lo, into=into)
        return self.binary("and", self.value(value), self.value(divisor - 1), into)

    def _divide_by_constant(self, formula: Index, into: Register | None) -> Register:
        value, divisor = formula.args
        if not divisor.is_fixed:
            raise Unsupported(f"`{formula}` divides by a value that is not known until run time")
        if formula.op == "rem":
            return self.binary("sub", self.value(value), self.value(value // divisor * divisor), into)
        if value.lo >= 0 and not self.tables.varies_by_lane(value) and value.hi >= _U16:
            return self._divide_large(value, divisor.lo, into)
        lift = -min(value.lo // divisor.lo, 0)  # so that the dividend is not negative
        value += lift * divisor.lo
        # x * ceil(2^s / d) >> s is exact while the rounding error, times x, stays below 2^s.
        shift = next(s for s in range(2 * WORD.bit_length()) if (-(1 << s) % divisor.lo) * value.hi < 1 << s)
        product = value * ceil_div(1 << shift, divisor.lo)
        _require(product.hi < WORD, product)
        quotient = self.binary("shr", self.value(product), shift, None if lift else into)
        return self.binary("sub", quotient, lift, into) if lift else quotient

    def _divide_large(self, value: Index, divisor: int, into: Register | None) -> Register:
        """A shift, then the upper word of a product with the odd factor's reciprocal, rounded up."""
        even = divisor & -divisor
        odd, value = divisor // even, value // even
        _require(value.hi * odd < WORD, value * odd)
        return self.builder.salu("s_mul_hi_u32", self.value(value), WORD // odd + 1, into=into)

    def compare(self, condition: Index, vector: bool) -> None:
        """Leave in VCC, or else in SCC, whether the condition is not 0."""
        op, args = (
            (condition.op, condition.args) if condition.op in ("lt", "eq") else ("ne", (condition, ZERO))
        )
        x, y = map(self.value, _signed(*args) if op == "lt" else args)
        name = {"lt": "lt_i32", "eq": "eq_u32", "ne": "ne_u32" if vector else "lg_u32"}[op]
        if vector:
            self.builder.valu(f"v_cmp_{name}", x, y, into=self.builder.dialect.vcc)
        else:
            self.builder.salu(f"s_cmp_{name}", x, y)

    def _select(self, condition: Index, a: Index, b: Index, into: Register | None) -> Register:
        if not any(map(self.tables.varies_by_lane, (condition, a, b))):
            x, y = self.value(a), self.value(b)
            self.compare(condition, vector=False)
            return self.builder.salu("s_cselect_b32", x, y, into=into)
        # The compare goes first if it can: forming the values then takes the place of nops.
        is_early, vcc = _is_plain(a) and _is_plain(b), self.builder.dialect.vcc
        if is_early:
            self.compare(condition, vector=True)
        x, y = self.value(a), self._bound.get(b) or self.value(b)
        if not is_early:
            self.compare(condition, vector=True)
        return self.builder.valu("v_cndmask_b32", y, x, vcc, into=into)
