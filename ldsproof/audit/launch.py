"""A launch: grid, block, LDS size and the kernel's arguments, and what their roles ask of each other."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ldsproof.audit.activations import Activation
from ldsproof.audit.tensor import Tensor as Tensor
from ldsproof.audit.tensor import Triple
from ldsproof.emulator.formats import FORMATS
from ldsproof.emulator.memory import MAX_ALLOCATION_BYTES, MAX_ALLOCATIONS
from ldsproof.errors import InputError, Unsupported
from ldsproof.model.rounding import ceil_div

# Each of these has the shape of D, or 1 along the dimensions in which it does not vary.
BROADCAST_ROLES = ("bias", "scaleAlpha", "scaleC", "scaleD")
SCALED = {"scaleA": "A", "scaleB": "B", "scaleOut": "D"}
OUTPUT_ROLES = ("D", "scaleOut")
TENSOR_ROLES = ("A", "B", "C", "D", "metadata", *SCALED, *BROADCAST_ROLES)
SCALAR_ROLES = ("alpha", "beta", "scaleA", "scaleB", "scaleC", "scaleD")
ROUNDINGS = ("rne", "rna", "rtz", "stochastic")

MAX_DEPTH = 1 << 24
MAX_ELEMENTS = 1 << 30  # of one tensor
MAX_TABULATED_ELEMENTS = 1 << 26  # of one that is 2:4 sparse, or whose strides interleave
MAX_POINTER_POSITION = MAX_ALLOCATIONS - 2
_USUAL_SCALE_BLOCK = 32


@dataclass(frozen=True)
class Scalar:
    dtype: str
    value: int | float
    role: str | None = None


@dataclass(frozen=True)
class Pointer:
    """The address of a byte of the arguments themselves, for kernels that take them in a table."""

    offset: int
    role: None = None


@dataclass(frozen=True)
class Workspace:
    """Memory that the kernel may use as it likes.

    It holds `fill` in each element of `dtype`, and then `words`, which are (byte offset, u32).
    A random fill without a type is random bytes.
    """

    size_bytes: int
    fill: float | Literal["random"] = 0.0
    words: tuple[tuple[int, int], ...] = ()
    dtype: str | None = None
    name: str | None = None
    straddle: int | None = None  # the byte that lies on a 4 GiB boundary
    role: None = None


Argument = Tensor | Scalar | Pointer | Workspace


def size_of(argument: Argument) -> int:
    """Its bytes among the kernel's arguments."""
    return FORMATS[argument.dtype].bits // 8 if isinstance(argument, Scalar) else 8


@dataclass(frozen=True)
class Launch:
    """Arguments are naturally aligned unless `offsets` says where they lie. Without `lds_bytes`, the
    kernel's descriptor decides."""

    grid: Triple
    block: Triple
    lds_bytes: int | None
    args: tuple[Argument, ...]
    offsets: tuple[int | None, ...] | None = None
    target: str | None = None
    kernel: str | None = None
    narrows_inputs: bool = False  # the kernel rounds its inputs to a shorter type, so they must fit any
    cluster: Triple = (1, 1, 1)
    rounding: str = "rne"
    workgroups: tuple[Triple, ...] | None = None  # those to run
    activation: Activation | None = None
    clamp: bool | None = None  # whether D saturates; by default, floats of 8 bits or fewer do
    max_instructions: int | None = None  # for one wave
    max_ways: int | None = None
    same_barriers: bool = False  # whether all waves of a workgroup must meet at the same barriers
    file: str | None = None
    warnings: tuple[str, ...] = ()  # about what the file holds in vain

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {arg.role: arg for arg in self.args if isinstance(arg, Tensor)}

    @property
    def is_gemm(self) -> bool:
        return bool(self.tensors)

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """The byte at which each argument lies."""
        starts, end = [], 0
        for arg, given in zip(self.args, self.offsets or [None] * len(self.args), strict=True):
            starts.append(end + -end % size_of(arg) if given is None else given)
            end = starts[-1] + size_of(arg)
        return tuple(starts)

    def factor(self, role: str, default: float) -> float:
        """A scalar such as alpha, as the kernel receives it."""
        for arg in self.args:
            if isinstance(arg, Scalar) and arg.role == role:
                return float(FORMATS[arg.dtype].decode(FORMATS[arg.dtype].encode(np.array([arg.value])))[0])
        return default

    @property
    def depth(self) -> int:
        a = self.tensors["A"]
        return a.shape[2] * (2 if a.is_sparse else 1)

    def scaled_extent(self, role: str) -> tuple[int, int]:
        """The rows and columns of the matrix that a scale belongs to."""
        _, rows, columns = self.tensors[SCALED[role]].shape
        return rows, columns if role == "scaleOut" else self.depth

    def block_of(self, role: str) -> tuple[int, int]:
        """The rows and columns that one scale covers: as stated, or else powers of two."""
        scales, extent = self.tensors[role], self.scaled_extent(role)
        rows, columns = (
            1 << max(ceil_div(size, max(count, 1)) - 1, 0).bit_length()
            for size, count in zip(extent, scales.shape[1:], strict=True)
        )
        return scales.block or (rows, columns if scales.shape[2] > 1 else max(columns, _USUAL_SCALE_BLOCK))

    @property
    def scale_block(self) -> int:
        """The fewest k that a scale covers."""
        blocks = (self.block_of(role)[1] for role in ("scaleA", "scaleB") if role in self.tensors)
        return min(blocks, default=_USUAL_SCALE_BLOCK)


def check_problem(launch: Launch) -> None:
    """The emulator must hold the arguments. If any has a role, the tensors must describe one product."""
    for position, arg in enumerate(launch.args):
        if isinstance(arg, Tensor | Workspace):
            _check_limit("the number of arguments up to a pointer is", position + 1, MAX_POINTER_POSITION)
            _check_limit(f"the size of args[{position}] in bytes is", arg.size_bytes, MAX_ALLOCATION_BYTES)
    if not any(arg.role for arg in launch.args):
        return
    _check_roles(launch)
    for position, tensor in enumerate(launch.args):
        if isinstance(tensor, Tensor):
            _check_shape(launch, tensor, f"args[{position}].shape")
            _check_storage(tensor, f"args[{position}]")
    _check_limit("K is", launch.depth, MAX_DEPTH)


def _check_limit(subject: str, count: int, limit: int) -> None:
    if count > limit:
        raise Unsupported(f"{subject} {count:,}; the emulator's limit is {limit:,}")


def _check_roles(launch: Launch) -> None:
    roles = [(type(arg), arg.role) for arg in launch.args if arg.role]
    for kind, role in dict.fromkeys([(Tensor, "A"), (Tensor, "B"), (Tensor, "D"), *roles]):
        if (count := roles.count((kind, role))) != 1:
            hint = "" if count else "; a kernel that is no GEMM takes only workspaces and plain scalars"
            raise InputError(f"expected one argument with the role {role}, found {count}{hint}", "args")
    tensors = launch.tensors
    if not tensors["D"].size:
        raise InputError("D has no elements, so there would be nothing to check", "args")
    if launch.factor("beta", 0) and "C" not in tensors:
        raise InputError("beta is not 0, but no argument has the role C", "args")
    sparse = [tensor.role for tensor in tensors.values() if tensor.is_sparse]
    if len(sparse) != ("metadata" in tensors) or (sparse and (sparse[0] not in "AB" or launch.depth % 4)):
        raise InputError(
            "`sparse` goes on A or B, with K a multiple of 4, beside a tensor of role metadata", "args"
        )


def _wanted_shape(launch: Launch, tensor: Tensor) -> Triple:
    batch, m, n = launch.tensors["D"].shape
    if tensor.role in ("A", "B"):
        return batch, m if tensor.role == "A" else n, launch.depth // (2 if tensor.is_sparse else 1)
    if tensor.role == "metadata":
        sparse = next(other for other in launch.tensors.values() if other.is_sparse)
        return sparse.shape[0], sparse.shape[1], ceil_div(launch.depth, 8)
    if tensor.role in SCALED:
        rows, columns = map(ceil_div, launch.scaled_extent(tensor.role), launch.block_of(tensor.role))
        return (
            launch.tensors[SCALED[tensor.role]].shape[0],
            rows,
            columns or min(tensor.shape[2], 1),
        )  # K may be 0
    return batch, m, n


def _check_shape(launch: Launch, tensor: Tensor, key: str) -> None:
    wanted = _wanted_shape(launch, tensor)
    shared = 3 if tensor.role in BROADCAST_ROLES else int(tensor.role not in ("metadata", "scaleOut"))
    if all(size == wanted[axis] or (size == 1 and axis < shared) for axis, size in enumerate(tensor.shape)):
        return
    found, needed = (" x ".join(map(str, sizes[sizes[0] == 1 :])) for sizes in (tensor.shape, wanted))
    cause = f"{tensor.role} is {found}, but the other tensors make it {needed}"
    if tensor.role in SCALED:
        cause += ", with blocks of {} x {}; `block` sets others".format(*launch.block_of(tensor.role))
    elif tensor.role in BROADCAST_ROLES:
        cause += ", or 1 in place of either"
    raise InputError(cause, key)


def _check_storage(tensor: Tensor, key: str) -> None:
    if (tensor.dtype == "e8m0" and not tensor.role.startswith("scale")) or (
        tensor.role == "metadata" and tensor.dtype != "u8"
    ):
        raise InputError(f"{tensor.role} cannot be {tensor.dtype}", f"{key}.dtype")
    count = tensor.size * tensor.parts[0]
    if count <= tensor.span:
        most = MAX_ELEMENTS if tensor.is_nested and not tensor.is_sparse else MAX_TABULATED_ELEMENTS
        _check_limit(f"the number of elements in {tensor.role} is", count, most)
    if count > tensor.span or tensor.overlaps:
        raise InputError(
            f"elements of {tensor.role} overlap", f"{key}.{'tiling' if tensor.is_tiled else 'strides'}"
        )
