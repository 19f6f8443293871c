# SPDX-License-Identifier: MIT
"""The frameworks whose arrays can be made. None is imported until it is asked for."""

import ast
import functools
import importlib
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._urls import show

Shape = tuple[int, ...]


@functools.cache
def _import_once(name: str) -> Any:
    """importlib runs weakref callbacks, in which Ctrl-C would be lost."""
    return importlib.import_module(name)


class Framework(ABC):
    module_name: str

    def __init__(self) -> None:
        self.module: Any = _import_once(self.module_name)

    @abstractmethod
    def dtype(self, name: str) -> Any:
        """Its type of that name, which may also be NumPy's description of an opaque one."""

    @abstractmethod
    def empty(self, shape: Shape, dtype: Any, gpu: int | None, fortran: bool = False) -> Any: ...

    def empty_in_order(self, shape: Shape, dtype: Any, gpu: int | None, order: list[int]) -> Any:
        """The order lists the axes from the slowest in memory to the fastest."""
        packed = self.empty(tuple(shape[axis] for axis in order), dtype, gpu)
        return self.module.moveaxis(packed, tuple(range(len(order))), tuple(order))

    def maker(self, dtype: Any, gpu: int | None) -> Callable[[Shape], Any]:
        """empty() as a function of the shape alone, with as little Python in it as can be."""
        return functools.partial(self.empty, dtype=dtype, gpu=gpu)

    def address_getter(self) -> Callable[[Any], int] | None:
        """The same for address(). None stands for the buffer protocol."""
        return self.address

    @abstractmethod
    def packed(self, array: Any) -> Any:
        """The same values, in C order and the machine's byte order."""

    @abstractmethod
    def address(self, array: Any) -> int: ...

    def over(self, memory: Any, dtype: Any) -> Any:
        """One row of elements in host memory, which it keeps alive."""
        return self.module.frombuffer(memory, dtype=dtype)

    def current_gpu(self) -> int:
        raise ValueError("NumPy's arrays are on the CPU; use framework='pt' or 'cupy' for a GPU")

    def stream(self, gpu: int) -> int:
        return 0

    def gpu_of(self, device: Any) -> int | None:
        gpu = parse_device(device)
        if gpu is None:
            return None
        current = self.current_gpu()
        return current if gpu < 0 else gpu


class Torch(Framework):
    module_name = "torch"

    def dtype(self, name: str) -> Any:
        if name not in dtypes.BYTES or not hasattr(self.module, name):
            raise TypeError(f"this PyTorch has no type {name}; try framework='np'")
        return getattr(self.module, name)

    def empty(self, shape: Shape, dtype: Any, gpu: int | None, fortran: bool = False) -> Any:
        device = "cpu" if gpu is None else gpu
        tensor = self.module.empty(shape[::-1] if fortran else shape, dtype=dtype, device=device)
        if gpu is None:
            core.advise_huge_pages(tensor.data_ptr(), tensor.nbytes)
        return tensor.permute(tuple(reversed(range(len(shape))))) if fortran else tensor

    def maker(self, dtype: Any, gpu: int | None) -> Callable[[Shape], Any]:
        device = self.module.device("cpu" if gpu is None else gpu)
        return functools.partial(self.module.empty, dtype=dtype, device=device)

    def address_getter(self) -> Callable[[Any], int]:
        return operator.methodcaller("data_ptr")

    def packed(self, array: Any) -> Any:
        return array.detach().resolve_conj().resolve_neg().contiguous()

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def current_gpu(self) -> int:
        return int(self.module.cuda.current_device())

    def stream(self, gpu: int) -> int:
        # The public way makes an object, and a loader asks for every batch.
        raw = getattr(self.module._C, "_cuda_getCurrentRawStream", None)
        return int(raw(gpu) if raw else self.module.cuda.current_stream(gpu).cuda_stream)


class NumPy(Framework):
    module_name = "numpy"

    def dtype(self, name: str) -> Any:
        if name == dtypes.PAIRS:
            name = "uint8"
        if name.startswith("["):
            return self.module.lib.format.descr_to_dtype(ast.literal_eval(name))
        if name.startswith(("bfloat", "float8")):
            try:
                return getattr(_import_once("ml_dtypes"), name)
            except (ImportError, AttributeError):
                raise TypeError(f"NumPy needs the package ml_dtypes for {name}") from None
        return self.module.dtype(name)

    def empty(self, shape: Shape, dtype: Any, gpu: int | None, fortran: bool = False) -> Any:
        return self.module.empty(shape, dtype, "F" if fortran else "C")

    def maker(self, dtype: Any, gpu: int | None) -> Callable[[Shape], Any]:
        return functools.partial(self.module.empty, dtype=dtype)

    def address_getter(self) -> None:
        return None

    def packed(self, array: Any) -> Any:
        native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
        return self.module.asarray(array, native, "C")

    def address(self, array: Any) -> int:
        return core.address_of(array)


class CuPy(Framework):
    module_name = "cupy"

    def dtype(self, name: str) -> Any:
        return framework_named("np").dtype(name)

    def empty(self, shape: Shape, dtype: Any, gpu: int | None, fortran: bool = False) -> Any:
        with self.module.cuda.Device(gpu):
            return self.module.empty(shape, dtype, "F" if fortran else "C")

    def packed(self, array: Any) -> Any:
        with array.device:
            return array.copy("C")

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def over(self, memory: Any, dtype: Any) -> Any:
        return framework_named("np").over(memory, dtype)

    def current_gpu(self) -> int:
        return int(self.module.cuda.runtime.getDevice())

    def stream(self, gpu: int) -> int:
        return int(self.module.cuda.get_current_stream(gpu).ptr)

    def gpu_of(self, device: Any) -> int:
        gpu = super().gpu_of("cuda" if device is None else device)
        if gpu is None:
            raise ValueError("CuPy's arrays are on a GPU; use framework='np' for the CPU")
        return gpu


_BY_NAME: dict[str, type[Framework]] = {
    **dict.fromkeys(("pt", "torch", "pytorch"), Torch),
    **dict.fromkeys(("np", "numpy"), NumPy),
    "cupy": CuPy,
}


@functools.cache
def framework_named(name: str) -> Framework:
    if name not in _BY_NAME:
        raise ValueError(f"framework must be 'pt', 'np' or 'cupy', not {name!r}")
    try:
        return _BY_NAME[name]()
    except ModuleNotFoundError as error:
        message = f"{error}; install it, or pass another framework: 'pt', 'np' or 'cupy'"
        raise ModuleNotFoundError(message, name=error.name) from None


def framework_of(array: Any) -> Framework | None:
    for name, kind in (("torch", "Tensor"), ("numpy", "ndarray"), ("cupy", "ndarray")):
        if isinstance(array, getattr(sys.modules.get(name), kind, ())):
            return framework_named(name)
    return None


def frameworks_on_gpus() -> list[Framework]:
    """Those that may have queued work on a GPU, with PyTorch first."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    in_use = {"torch": torch and torch.cuda.is_initialized(), "cupy": cupy}
    return [framework_named(name) for name, used in in_use.items() if used]


def parse_device(device: Any) -> int | None:
    """A GPU's ordinal, -1 for the current one, or None for the CPU."""
    device = getattr(device, "id", device)
    name = f"cuda:{device}" if isinstance(device, int) else str(device)
    kind, colon, ordinal = name.partition(":")
    if device is None or kind == "cpu":
        return None
    if kind != "cuda" or (colon and not ordinal.isdecimal()):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {show(device)}")
    return int(ordinal) if colon else -1
