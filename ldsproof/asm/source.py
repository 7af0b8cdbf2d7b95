"""Reads the kernels of a file, be it assembly text, a code object or a bundle of them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ldsproof.asm import llvm
from ldsproof.asm.entry import skip_preload_trap
from ldsproof.asm.magic import is_binary
from ldsproof.asm.program import READ_AS, WAVE_SIZES, Module, Program, not_modelled
from ldsproof.asm.text import declared_names, find_target, kernel_of, names_target, read_module
from ldsproof.errors import InputError
from ldsproof.support.documents import read_bytes
from ldsproof.support.text import decode_text, listed

if TYPE_CHECKING:
    from ldsproof.asm.code_object import CodeObject

MAX_KERNARG_BYTES = 1 << 16


class KernelName(NamedTuple):
    """What picks one kernel of a file. The target may be one that is not modelled."""

    symbol: str
    target: str

    @property
    def is_modelled(self) -> bool:
        return self.target.partition(":")[0] in (*WAVE_SIZES, *READ_AS)


def read_assembly(file: str) -> str:
    return decode_text(read_bytes(file))


def kernel_entry(metadata: Mapping[str, Any], name: str | None = None) -> Mapping[str, Any]:
    """The metadata of the kernel of this name, or of the only one."""
    kernels = metadata.get("amdhsa.kernels")
    entries = [entry for entry in kernels if isinstance(entry, Mapping)] if isinstance(kernels, list) else []
    named = (entry for entry in entries if entry.get(".symbol") == f"{name}.kd" or entry.get(".name") == name)
    return entries[0] if len(entries) == 1 else next(named, {})


def declared_arguments(entry: Mapping[str, Any], file: str) -> list[Mapping[str, Any]]:
    args = entry.get(".args", [])
    if not isinstance(args, list) or not all(
        isinstance(arg, Mapping)
        and all(arg.get(key) in range(MAX_KERNARG_BYTES) for key in (".offset", ".size"))
        for arg in args
    ):
        raise InputError("each argument needs an .offset and a .size", ".amdgpu_metadata: .args", file)
    return args


def kernel_names(file: str, target: str | None = None, *, data: bytes | None = None) -> list[KernelName]:
    """The kernels of a file, or of its content `data`. No code is read."""
    data = read_bytes(file) if data is None else data
    try:
        if not is_binary(data):
            assembly = decode_text(data)
            declared = declared_names(assembly) or list(_module(assembly, file, target).descriptors)
            processor = find_target(assembly, target)
            return [KernelName(name, processor) for name in declared]
        objects = _objects_for(data, target)
    except InputError as error:
        raise error.within(file) from None
    variants = {each.target_id: each.target for each in objects}
    names = (
        KernelName(name, each.target if [*variants.values()].count(each.target) == 1 else each.target_id)
        for each in objects
        for name in each.descriptors
    )
    return list(dict.fromkeys(names))


def read_kernels(
    file: str, symbol: str | None = None, target: str | None = None, *, data: bytes | None = None
) -> list[Program]:
    """Every kernel of a file, or of its content `data`, or the one named; never none.

    Of several targets, those that are not modelled are left out. `kernel_names` lists them too.
    """
    data = read_bytes(file) if data is None else data
    try:
        read = _binary_kernels if is_binary(data) else _text_kernels
        programs = read(data, file, symbol, target)
    except InputError as error:
        raise error.within(file) from None
    for program in programs:
        program.metadata = kernel_entry(program.document, program.name)
        skip_preload_trap(program)
    return programs


def lacks_target(data: bytes) -> bool:
    """Whether the file has to be told which target it is for."""
    try:
        return not (is_binary(data) or names_target(decode_text(data)))
    except InputError:  # reading it will say why
        return False


def read_kernel(file: str, symbol: str | None = None, target: str | None = None) -> Program:
    """The one kernel that is meant."""
    data = read_bytes(file)
    names = kernel_names(file, target, data=data)
    symbols = list(dict.fromkeys(name.symbol for name in names))
    targets = [name.target for name in names if symbol in (None, name.symbol) and name.is_modelled]
    if symbol is None and len(symbols) > 1:
        raise InputError(f"has several kernels; pick one of {listed(symbols)}", "--symbol", file)
    if len(targets) > 1:
        raise InputError(f"has code for several targets; pick one of {listed(targets)}", "--target", file)
    return read_kernels(file, symbol, target, data=data)[0]


def _chosen(names: list[str], symbol: str | None) -> list[str]:
    if symbol is None:
        return names
    if symbol not in names:
        raise InputError(f"has no kernel {symbol}; it has {listed(names)}")
    return [symbol]


_last_module = lru_cache(maxsize=1)(read_module)


def _module(assembly: str, file: str, target: str | None) -> Module:
    """The kernels of a file are often asked for one by one. A file that it includes may have changed."""
    return (read_module if ".include" in assembly else _last_module)(assembly, file, target)


def _text_kernels(data: bytes, file: str, symbol: str | None, target: str | None) -> list[Program]:
    module = _module(decode_text(data), file, target)
    return [kernel_of(module, name) for name in _chosen(list(module.descriptors), symbol)]


@lru_cache(maxsize=1)
def _code_objects(data: bytes) -> list[CodeObject]:
    """A worker is asked for one kernel after another of the same file."""
    from ldsproof.asm.code_object import CodeObject
    from ldsproof.asm.containers import device_images

    objects = [each for each in map(CodeObject, device_images(data)) if each.descriptors]
    if not objects:
        raise InputError("holds no kernel: there is no kernel descriptor (a symbol NAME.kd)")
    return objects


def _objects_for(data: bytes, target: str | None) -> list[CodeObject]:
    objects = _code_objects(data)
    chosen = [each for each in objects if target in (None, each.target, each.target_id)]
    if not chosen:
        raise InputError(f"has no code for {target}, only for {_targets(objects)}")
    return chosen


def _targets(objects: list[CodeObject]) -> str:
    return ", ".join(dict.fromkeys(each.target_id for each in objects))


@lru_cache(maxsize=1)
def _linked(code_object: CodeObject) -> CodeObject:
    return code_object if code_object.is_linked else type(code_object)(llvm.link(code_object.data))


def _binary_kernels(data: bytes, file: str, symbol: str | None, target: str | None) -> list[Program]:
    from ldsproof.asm.disassembly import disassembled_kernel

    objects = _objects_for(data, target)
    names = set(_chosen(list(dict.fromkeys(name for each in objects for name in each.descriptors)), symbol))
    objects = [each for each in objects if names & each.descriptors.keys()]
    programs = []
    for each in objects:
        for name in each.descriptors if each.target in WAVE_SIZES else ():
            if name in names:
                programs.append(disassembled_kernel(_linked(each), name, file))
                programs[-1].document = each.metadata(name)
    if not programs:
        raise not_modelled(file, _targets(objects))
    return programs
