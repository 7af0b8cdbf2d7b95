"""`ordering`: waits and barriers, on the instructions as printed, for every trip count.

All waves run the same code, so one wave's view serves for all. An LDS access is *pending* until a wait
on its own counter covers it, and then *private* until the waves have passed a barrier. With two buffers:

    ds_read_b128 ...                tile 0 of A    pending: read 0
    s_waitcnt lgkmcnt(0)                           private: read 0
    s_barrier                                      nothing
    buffer_load_dwordx4 ... lds     tile 2 of A    pending: write 2

Tile 2 goes into the buffer of tile 0, so the load is refuted if either line above it is missing.

Tiles are counted from the current iteration, so there are only finitely many states: at the head of the
loop, "write 2" comes back as "write 1". Following both ways out of every branch until no new state turns
up yields an invariant that holds on entry to the loop and is kept by each turn. None, one, odd and even
trip counts, with and without a tail, are all among its paths.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ldsproof.asm.effects import Decoded
from ldsproof.asm.operands import FIRST_SGPR, register_name
from ldsproof.model.gemm.annotations import LOOP, LOOP_END, Exchanges, Fills, Reads
from ldsproof.model.hardware.targets import Target
from ldsproof.prove.emitted.faults import Fault, require
from ldsproof.prove.emitted.program import Program, Step, waited_for
from ldsproof.prove.verdict import Result
from ldsproof.status import Status

NAME = "waits and barriers order every LDS access and every use of a loaded register"
_METHOD = "induction over the loop"
_MAX_STATES = 64  # at one label
_EXCHANGE = "the partial sums"  # they overlay all the buffers


def counter_of(ins: Decoded, target: Target) -> str | None:
    """The counter that tells when a memory instruction has finished."""
    if ins.unit not in ("smem", "lds", "vmem", "tensor"):
        return None
    if target.family == "gfx9":
        return "vm" if ins.unit == "vmem" else "lgkm"
    if ins.unit == "vmem":
        return "async" if "async" in ins.name else "load" if ins.writes else "store"
    return {"smem": "km", "lds": "ds", "tensor": "tensor"}[ins.unit]


class _Use(NamedTuple):
    """Of a tile of one tensor in LDS."""

    writes: bool
    tensor: str
    tile: int


class _Pending(NamedTuple):
    registers: tuple[int, ...]  # that it fills
    use: _Use | None


@dataclass
class _State:
    queues: dict[str, tuple[_Pending, ...]] = field(default_factory=dict)  # oldest first
    private: frozenset[_Use] = frozenset()
    signalled: frozenset[_Use] | None = None  # between the two halves of a gfx1250 barrier
    # For each tile of a tensor that is in LDS or on its way: which instructions have written it.
    written: dict[tuple[str, int], frozenset[object]] = field(default_factory=dict)

    def key(self) -> object:
        queues = frozenset((name, queue) for name, queue in self.queues.items() if queue)
        return queues, self.private, self.signalled, frozenset(self.written.items())

    def shifted(self, turns: int) -> _State:
        """A copy, as it looks so many iterations later."""

        def shift(use: _Use) -> _Use:
            return use._replace(tile=use.tile - turns)

        return _State(
            {
                name: tuple(p._replace(use=p.use and shift(p.use)) for p in queue)
                for name, queue in self.queues.items()
            },
            frozenset(map(shift, self.private)),
            self.signalled and frozenset(map(shift, self.signalled)),
            {(tensor, tile - turns): writers for (tensor, tile), writers in self.written.items()},
        )

    def in_flight(self) -> set[_Use]:
        return {pending.use for queue in self.queues.values() for pending in queue if pending.use}


class _Walk:
    def __init__(self, program: Program) -> None:
        self._program, self._layout = program, program.kernel.gemm.layout
        self._writers = {
            tensor.name: sum(len(list(write.instances())) for write in tensor.writes)
            for tensor in self._layout.tensors
        }
        self.position = 0
        labels = {label: position for position, step in enumerate(program.steps) for label in step.labels}
        self._loop = range(labels.get(LOOP, 0), labels.get(LOOP_END, 0))
        self._loading: dict[int, str] = {}  # the counter of each register that a load has yet to fill

    def _wait(self, state: _State, counter: str, count: int) -> None:
        queue = state.queues.get(counter, ())
        count %= self._layout.target.counter_limits.get(counter, 63) + 1
        if count and any(pending.registers and pending.registers[0] >= FIRST_SGPR for pending in queue):
            return  # scalar loads finish in any order, so only a wait for 0 says which are done
        done = max(len(queue) - count, 0)
        state.queues[counter] = queue[done:]
        if self._layout.threads.waves > 1:
            finished = {pending.use for pending in queue[:done] if pending.use}
            state.private |= finished
            state.signalled = (
                state.signalled and state.signalled - finished
            )  # the signal came too early for them
        self._index(state)

    def _index(self, state: _State) -> None:
        self._loading = {n: name for name, queue in state.queues.items() for p in queue for n in p.registers}

    def _barrier(self, state: _State, op: str) -> None:
        if op == "s_barrier_wait" and state.signalled is None:
            raise Fault("no wave has signalled this barrier")
        if op != "s_barrier_wait" and state.signalled is not None:
            raise Fault("the barrier before this one was signalled but not waited for")
        if op == "s_barrier_signal":
            state.signalled = state.private
        else:
            state.private -= state.private if state.signalled is None else state.signalled
            state.signalled = None

    def _use(self, step: Step) -> _Use | None:
        annotation = step.annotation
        if isinstance(annotation, Exchanges):
            return _Use(annotation.part is None, _EXCHANGE, 0)
        if isinstance(annotation, Fills) or (isinstance(annotation, Reads) and step.ins.unit == "lds"):
            return _Use(isinstance(annotation, Fills), annotation.tensor, annotation.tile)
        return None

    def _clash(self, a: _Use, b: _Use) -> bool:
        same_buffer = a.tensor == b.tensor and (a.tile - b.tile) % self._layout.buffers.count == 0
        overlap = same_buffer or (_EXCHANGE in (a.tensor, b.tensor))
        return overlap and (a.writes or b.writes) and a != b

    def _access(self, state: _State, step: Step, use: _Use) -> None:
        for others, remedy in ((state.in_flight(), "a wait"), (state.private, "a barrier")):
            for other in sorted(other for other in others if self._clash(use, other)):
                doing = "writing" if other.writes else "reading"
                raise Fault(f"a wave may still be {doing} that buffer of {other.tensor}: {remedy} is missing")
        annotation = step.annotation
        if isinstance(annotation, Fills):
            for stale in [key for key in state.written if self._clash(use, _Use(True, *key))]:
                del state.written[stale]
            key = use.tensor, use.tile
            writers = {(annotation.access, counters) for counters in annotation.instances}
            state.written[key] = state.written.get(key, frozenset()) | writers
        elif (
            isinstance(annotation, Reads)
            and len(state.written.get((use.tensor, use.tile), ())) < self._writers[use.tensor]
        ):
            raise Fault(f"the buffer does not hold the whole of the tile of {use.tensor} that is to be read")

    def _use_registers(self, ins: Decoded, counter: str | None) -> None:
        """Some loads may overwrite the result of an earlier one that is ahead of them in the same queue."""
        in_order = ins.unit != "smem" and counter in self._layout.target.ordered_writes
        overwritten = [n for n in ins.writes if not (in_order and self._loading.get(n) == counter)]
        for register in (*ins.reads, *overwritten):
            if register in self._loading:
                name, wait = register_name(register), self._loading[register]
                raise Fault(f"{name} is still being loaded: a wait on {wait}cnt is missing")

    def _step(self, state: _State, step: Step) -> None:
        ins, counter = step.ins, counter_of(step.ins, self._layout.target)
        if ins.unit == "control":
            for name, count in waited_for(ins).items():
                self._wait(state, name, count)
            if ins.name.startswith("s_barrier"):
                self._barrier(state, ins.name)
        elif ins.name == "s_endpgm":
            require(state.signalled is None, "the last barrier was signalled but not waited for")
            late = any(use.writes for use in state.in_flight())
            require(not late, "a load may still write to LDS after the workgroup has given it up")
        elif not self._loading.keys().isdisjoint(ins.reads + ins.writes):
            self._use_registers(ins, counter)
        # A store to global memory is not counted on to push older loads out of a wait's allowance.
        if counter and not ins.name.startswith(("buffer_store", "buffer_atomic")):
            if use := self._use(step):
                self._access(state, step, use)
            state.queues[counter] = (*state.queues.get(counter, ()), _Pending(ins.writes, use))
            self._loading.update(dict.fromkeys(ins.writes, counter))

    def _run_from(self, start: int, state: _State) -> Iterator[tuple[int, _State]]:
        """Up to the next label; yields each place that is reached, with the state there."""
        self._index(state)
        for position, step in enumerate(self._program.steps[start:], start):
            self.position = position
            if step.labels and self.position > start:
                yield self.position, state
                return
            self._step(state, step)
            if step.ins.unit == "branch":
                if not (successors := self._program.code.successors[self.position]):
                    return
                # Each branch in the loop starts the next iteration, whichever way it goes.
                state = state.shifted(int(self.position in self._loop))
                yield successors[-1], state

    def explore(self) -> bool:
        """Whether the states closed."""
        seen: dict[int, set[object]] = defaultdict(set)
        waiting = [(0, _State())]
        while waiting:
            for position, state in self._run_from(*waiting.pop(0)):
                if state.key() not in seen[position]:
                    seen[position].add(state.key())
                    waiting.append((position, state.shifted(0)))
                if len(seen[position]) > _MAX_STATES:
                    return False
        return True


def result(program: Program) -> Result:
    walk = _Walk(program)
    try:
        closed = walk.explore()
    except Fault as fault:
        return program.stopped("ordering", NAME, _METHOD, walk.position, fault)
    proved = Result("ordering", None, NAME, Status.PROVED, decided_by=_METHOD)
    return (
        proved if closed else replace(proved, status=Status.UNKNOWN, note="the loop's states did not close")
    )
