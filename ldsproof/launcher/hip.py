"""The few calls of the HIP runtime that load a code object and launch its kernel."""

from __future__ import annotations

import ctypes
import ctypes.util
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

from ldsproof.errors import InputError, Unsupported

_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3  # HIP_LAUNCH_PARAM_*
_SHARED_SIZE_BYTES = 1  # a hipFunction_attribute
_WRONG_GPU = ("hipErrorNoBinaryForGpu", "hipErrorInvalidImage", "hipErrorInvalidKernelFile")


class HipError(RuntimeError):
    """The HIP runtime reported the error `name`."""

    def __init__(self, call: str, name: str) -> None:
        super().__init__(f"{call} failed: {name}")
        self.name = name


def find_runtime() -> str:
    """The one that is loaded already comes first: PyTorch brings its own, and its streams are that one's."""
    with suppress(OSError):
        maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
        if loaded := re.search(r" (/.*/libamdhip64[^/\n ]*\.so[.\d]*)$", maps, re.MULTILINE):
            return loaded[1]
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib", "libamdhip64.so")
    if found := str(rocm) if rocm.exists() else ctypes.util.find_library("amdhip64"):
        return found
    raise Unsupported("launching needs the HIP runtime, libamdhip64.so: set ROCM_PATH, or pass `runtime`")


class Module:
    """One kernel of a code object. It is loaded on a device when it is first launched there."""

    def __init__(self, runtime: str, image: bytes, kernel: str, target: str) -> None:
        try:
            self._hip = ctypes.CDLL(runtime)
            self._hip.hipGetErrorName.restype = ctypes.c_char_p
        except (OSError, AttributeError) as error:
            raise InputError(f"cannot be loaded as the HIP runtime: {error}", "runtime", runtime) from None
        self._image, self._kernel, self._target = image, kernel, target
        self._loaded: dict[int, tuple[c_void_p, int]] = {}

    def _call(self, name: str, *args: object) -> None:
        if error := getattr(self._hip, name)(*args):
            raise HipError(name, self._hip.hipGetErrorName(error).decode())

    @contextmanager
    def _on(self, device: int) -> Iterator[None]:
        before = c_int()
        self._call("hipGetDevice", byref(before))
        self._call("hipSetDevice", device)
        try:
            yield
        finally:
            self._hip.hipSetDevice(before)

    def _load(self, device: int) -> tuple[c_void_p, int]:
        """The function, and the bytes of LDS that it declares."""
        module, function, declared = c_void_p(), c_void_p(), c_int()
        try:
            self._call("hipModuleLoadData", byref(module), self._image)
        except HipError as error:
            if error.name not in _WRONG_GPU:
                raise
            raise InputError(
                f"device {device} does not take this kernel for {self._target}: {error}"
            ) from None
        self._call("hipModuleGetFunction", byref(function), module, self._kernel.encode())
        self._call("hipFuncGetAttribute", byref(declared), _SHARED_SIZE_BYTES, function)
        return function, declared.value

    def launch(
        self,
        device: int,
        sizes: Sequence[int],
        lds_bytes: int,
        arguments: bytes,
        stream: int | None,
        zeroed: range,
    ) -> None:
        """`sizes` are the grid's and the block's, and `zeroed` are addresses to clear first.
        Without a stream, this waits for the kernel."""
        buffer, size = ctypes.create_string_buffer(arguments), c_size_t(len(arguments))
        extra = (c_void_p * 5)(
            _BUFFER_POINTER, ctypes.addressof(buffer), _BUFFER_SIZE, ctypes.addressof(size), _END
        )
        with self._on(device):
            if device not in self._loaded:
                self._loaded[device] = self._load(device)
            function, declared = self._loaded[device]
            if zeroed:
                self._call(
                    "hipMemsetAsync", c_void_p(zeroed.start), 0, c_size_t(len(zeroed)), c_void_p(stream)
                )
            numbers = map(c_uint, (*sizes, max(lds_bytes - declared, 0)))
            self._call("hipModuleLaunchKernel", function, *numbers, c_void_p(stream), None, extra)
            if stream is None:
                self._call("hipStreamSynchronize", None)
