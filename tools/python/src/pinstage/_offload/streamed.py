# SPDX-License-Identifier: MIT
"""Tensors that stand for streamed weights. Importing this module imports PyTorch.

Such a tensor has a shape, a type and a device, but no memory. PyTorch hands every operator that
meets one to __torch_dispatch__(), which borrows the layer from the ring for that operator alone. A
view is another such tensor. So no address in the ring outlives an operator, whichever code uses the
weight and whenever it does.
"""

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import torch

from .. import _core as core
from .ring import Locate, Ring
from .weights import Weight, with_strides

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# In training these write their running statistics, which their schemas do not declare.
_BATCH_NORMS = {"aten::native_batch_norm", "aten::cudnn_batch_norm", "aten::miopen_batch_norm"}
_RECURRENCES = {torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu}
_NO_ADDRESS = (
    "an offloaded weight has no lasting address; clone() it, or register the kernel that reads it "
    "with torch.library"
)


class _Home(NamedTuple):
    """Where a weight and all its views have their elements."""

    ring: Ring
    weight: Weight
    layer: int
    offset: int
    nbytes: int
    stored: Any  # This tensor on meta has the strides that the weight has in the ring.
    strides: tuple[int, ...] | None  # The module's strides are here if they mean another order.


class _Kind(enum.Enum):
    COMPOSITE = enum.auto()  # The operator only calls others. It comes here in inference mode.
    VIEW = enum.auto()
    KERNEL = enum.auto()


@functools.cache
def _classify(operator: Any) -> tuple[_Kind, tuple[tuple[int, str], ...]]:
    """Also gives the position and name of each argument that the operator writes."""
    written = tuple(
        (position, argument.name)
        for position, argument in enumerate(operator._schema.arguments)
        if argument.alias_info and argument.alias_info.is_write
    )
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    keys = torch._C.DispatchKey
    if has_kernel(_COMPOSITE) and not has_kernel(keys.CPU) and not has_kernel(keys.CUDA):
        return _Kind.COMPOSITE, written
    is_view = operator.is_view and operator.namespace == "aten"
    return _Kind.VIEW if is_view else _Kind.KERNEL, written


def _convert(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """An operator's arguments and results nest only in lists and tuples."""
    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, (list, tuple)):
        converted = [_convert(each, kind, convert) for each in value]
        return converted if isinstance(value, list) else tuple(converted)
    return value


def refuse_backward(name: str, *_: object) -> NoReturn:
    raise RuntimeError(
        f"a backward pass reached the offloaded weight {name!r}; offload() is for inference, so "
        "load the model with load_model() to train it"
    )


def _refuse_write(tensor: "StreamedWeight") -> NoReturn:
    raise RuntimeError(
        f"the offloaded weight {tensor._home.weight.name!r} cannot be changed or lend its memory, "
        "since it is loaded anew for each use; call eval() on the module, or clone() the weight"
    )


class StreamedWeight(torch.Tensor):  # type: ignore[misc]
    _home: _Home
    _geometry: Any  # This tensor on meta has the same place in the weight's storage.

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls: type, home: _Home, geometry: Any) -> Any:
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            geometry.shape,
            strides=geometry.stride(),
            storage_offset=geometry.storage_offset(),
            dtype=geometry.dtype,
            device=home.ring.device,
        )
        # Code that gets at the storage without an operator must raise, and not follow a null.
        torch._C._set_storage_data_ptr_access_error_msg(
            tensor.untyped_storage()._cdata, _NO_ADDRESS
        )
        tensor._home, tensor._geometry = home, geometry
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kind, written = _classify(operator)
        kwargs = kwargs or {}
        for position, name in written:
            value = args[position] if position < len(args) else kwargs.get(name)
            _convert(value, StreamedWeight, _refuse_write)
        if kind is _Kind.COMPOSITE and operator.is_view:
            return operator._op_dk(_COMPOSITE, *args, **kwargs)
        if kind is _Kind.COMPOSITE and not (args and getattr(args[0], "is_nested", False)):
            # The parts run as they would for a plain tensor, and so choose the same kernels.
            with torch.overrides.enable_reentrant_dispatch():
                return operator._op_dk(_COMPOSITE, *args, **kwargs)
        if kind is not _Kind.VIEW or not isinstance(args[0], StreamedWeight):
            return _run_kernel(operator, args, kwargs)
        if not torch.is_inference_mode_enabled():
            return args[0]._view(operator, args[1:], kwargs)
        # PyTorch links each view to its base afterwards, which an inference tensor refuses.
        with torch.inference_mode(False):
            return args[0]._view(operator, args[1:], kwargs)

    def _view(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A view that negates or conjugates is more than a place, and becomes a copy."""
        views = operator(self._geometry, *args, **kwargs)
        if isinstance(views, torch.Tensor) and (views.is_conj() or views.is_neg()):
            return _run_kernel(operator, (self, *args), kwargs)
        return _convert(views, torch.Tensor, functools.partial(type(self), self._home))

    def _materialise(self, locate: Locate) -> Any:
        """The storage is the weight's alone, so that PyTorch checks a view against its bounds."""
        home, geometry = self._home, self._geometry
        storage = locate(home.layer, home.offset, home.nbytes)
        if home.strides:
            stored = torch.empty(0, dtype=home.weight.dtype, device=home.ring.device)
            stored.set_(storage, 0, home.stored.shape, home.stored.stride())
            storage = with_strides(stored, home.strides).untyped_storage()
        tensor = torch.empty(0, dtype=geometry.dtype, device=home.ring.device)
        return tensor.set_(storage, geometry.storage_offset(), geometry.shape, geometry.stride())

    @property
    def data(self) -> Any:
        return self.detach()

    @data.setter
    def data(self, value: Any) -> None:
        """Module.to() assigns a parameter to itself where it has nothing to convert."""
        if value is not self:
            _refuse_write(self)

    def data_ptr(self) -> NoReturn:
        raise RuntimeError(f"{self!r}: {_NO_ADDRESS}")

    def __dlpack__(self, **_: Any) -> NoReturn:
        self.data_ptr()

    def tolist(self) -> Any:
        return self.detach().clone().tolist()

    def __deepcopy__(self, _: Any) -> Any:
        return self._copy()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._copy().__reduce_ex__(protocol)

    def __format__(self, specification: str) -> str:
        return format(self.item() if self.ndim == 0 else repr(self), specification)

    def __repr__(self) -> str:
        return f"<offloaded {self._home.weight.name!r}, {self.dtype}{list(self.shape)}>"

    def _copy(self) -> Any:
        values = self.detach().clone()
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(values, self.requires_grad) if is_parameter else values


class RecurrentWeight(StreamedWeight):
    """cuDNN asks for the addresses of a recurrent layer's weights before any operator gets them.

    Other weights have no __torch_function__(), since layers leave their fast paths if they see one.
    """

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function in _RECURRENCES:
                args = _convert(args, StreamedWeight, torch.clone)
            return function(*args, **kwargs or {})


def _run_kernel(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    found: list[StreamedWeight] = []
    _convert((args, *kwargs.values()), StreamedWeight, found.append)
    if torch._C._current_graph_task_id() != -1:
        refuse_backward(found[0]._home.weight.name)
    if operator.overloadpacket is torch.ops.aten.set_:
        _refuse_write(found[0])
    if operator._schema.name in _BATCH_NORMS and args[5]:
        _convert(args[3:5], StreamedWeight, _refuse_write)
    ring = found[0]._home.ring

    def detach_from_ring(result: Any) -> Any:
        """A few operators return a view without declaring it."""
        if type(result) is not torch.Tensor:
            return result
        return result.clone() if result.layout != torch.strided or ring.contains(result) else result

    def run(locate: Locate) -> Any:
        def materialise(tensor: StreamedWeight) -> Any:
            """The weights of another offload come here again."""
            return tensor._materialise(locate) if tensor._home.ring is ring else tensor

        named = {key: _convert(each, StreamedWeight, materialise) for key, each in kwargs.items()}
        results = operator(*_convert(args, StreamedWeight, materialise), **named)
        return _convert(results, torch.Tensor, detach_from_ring)

    return ring.lend([each._home.layer for each in found if each._home.ring is ring], run)


def stream_weight(ring: Ring, weight: Weight, layer: int, offset: int) -> Any:
    geometry = weight.make_geometry()
    axes = tuple(range(geometry.ndim))
    if weight.parts[0].flags & core.TENSOR_FORTRAN_ORDER:
        axes = axes[::-1]
    stored = torch.empty_permuted(geometry.shape, axes, device="meta")
    strides = None if geometry.permute(axes).is_contiguous() else geometry.stride()
    home = _Home(ring, weight, layer, offset, weight.nbytes, stored, strides)
    is_recurrent = any(isinstance(slot.owner, torch.nn.RNNBase) for slot in weight.slots)
    return (RecurrentWeight if is_recurrent else StreamedWeight)(home, geometry)
