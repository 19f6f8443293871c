# SPDX-License-Identifier: MIT
"""The block in which a module's weights come from their files."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import unsigned
from .._arrays.frameworks import framework_named
from .._tensors import memory
from .._tensors.lazy import Source
from .._tensors.open import Files, safe_open
from .._tensors.prefetch import fill_all
from .buffers import list_unstored, moved_to
from .names import find_parts
from .ring import Ring, Stats
from .weights import Layer, Weight, aligned, list_layers, list_weights, with_strides

# Streaming a small layer, such as a norm, costs more in calls than its memory is worth.
_SMALL_LAYER_BYTES = 1 << 20
_SMALL_LAYERS_SHARE = 16


class Offload:
    """What the block of offload() gets."""

    def __init__(self, ring: Ring | None, plain_bytes: int) -> None:
        self._ring, self._plain_bytes = ring, plain_bytes

    @property
    def stats(self) -> Stats:
        stats = self._ring.stats() if self._ring else Stats(0, 0, 0, 0, 0, 0)
        return stats._replace(resident_bytes=stats.resident_bytes + self._plain_bytes)


def _describe_size(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB ({size} bytes)"


def _check_budget(layers: list[Layer], budget: int, buffer_bytes: int) -> None:
    largest = max(layers, key=lambda layer: layer.nbytes, default=Layer("", {}, 0))
    if largest.nbytes + buffer_bytes <= budget:
        return
    buffers = f", and the buffers that no file holds take {buffer_bytes} bytes"
    raise ValueError(
        f"the budget is {_describe_size(budget)}, but the largest layer, {largest.name!r}, takes "
        f"{_describe_size(largest.nbytes)}{buffers if buffer_bytes else ''}; raise budget_bytes "
        f"to {largest.nbytes + buffer_bytes} or more"
    )


def _divide(layers: list[Layer], budget: int) -> tuple[list[Layer], list[Layer]]:
    """Gives the layers that become plain tensors, and those that go through the ring."""
    if sum(layer.nbytes for layer in layers) <= budget:
        return layers, []
    by_size = sorted(layers, key=lambda layer: layer.nbytes)
    room, count = min(budget // _SMALL_LAYERS_SHARE, budget - by_size[-1].nbytes), 0
    while by_size[count].nbytes <= min(room, _SMALL_LAYER_BYTES):
        room -= by_size[count].nbytes
        count += 1
    small = set(map(id, by_size[:count]))
    return by_size[:count], [layer for layer in layers if id(layer) not in small]


def _load_plain(source: Source, layers: list[Layer]) -> dict[Weight, Any]:
    tensors, fills = {}, []
    for weight in (weight for layer in layers for weight in layer.offsets):
        tensors[weight] = source.framework.empty(weight.original.shape, weight.dtype, source.gpu)
        pieces = tensors[weight].view(-1).split([math.prod(part.shape) for part in weight.parts])
        for part, piece in zip(weight.parts, pieces, strict=True):
            fills.append((source.tensor(part.number), piece.view(part.shape)))
    fill_all(sorted(fills, key=lambda fill: fill[0]._entry.number))
    fills.clear()  # A tensor that is replaced must be freed at once.
    for weight in tensors:
        tensors[weight] = with_strides(tensors[weight], weight.make_geometry().stride())
    return tensors


def _install(stack: contextlib.ExitStack, weight: Weight, tensor: Any) -> None:
    """A parameter keeps requires_grad, since PyTorch looks at that when it chooses a kernel."""
    from .streamed import refuse_backward

    torch, original = framework_named("pt").module, weight.original
    if isinstance(original, torch.nn.Parameter):
        tensor = torch.nn.Parameter(tensor, original.requires_grad)
    if tensor.requires_grad:
        tensor.register_hook(functools.partial(refuse_backward, weight.name))
    vars(tensor).update(vars(original))
    for slot in weight.slots:
        stack.callback(slot.table.__setitem__, slot.key, slot.table[slot.key])
        slot.table[slot.key] = tensor


def _keep_weights_apart(stack: contextlib.ExitStack, module: Any) -> None:
    """Autocast would keep a cast of every weight, and a recurrent layer would move its own."""
    torch = framework_named("pt").module
    stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
    torch.set_autocast_cache_enabled(False)
    for each in module.modules():
        if isinstance(each, torch.nn.RNNBase):
            each.flatten_parameters = lambda: None
            stack.callback(delattr, each, "flatten_parameters")


def _restore_flat_weights(stack: contextlib.ExitStack, module: Any) -> None:
    """A recurrent layer lists the weights that it used last, and would keep those in memory."""
    for each in module.modules():
        if isinstance(each, framework_named("pt").module.nn.RNNBase):
            lists = {key: value for key, value in vars(each).items() if "_flat_weight" in key}
            stack.callback(vars(each).update, lists)


def _choose_host_bytes(host_bytes: int | None, gpu: int | None) -> int:
    """On the CPU a packed copy would be more of the very memory that the budget limits."""
    if host_bytes is not None:
        return unsigned("host_bytes", host_bytes)
    return 0 if gpu is None else core.query_available_bytes() // 2


def _begin(
    stack: contextlib.ExitStack, module: Any, source: Source, floats: Any, budget: int, host: int
) -> Offload:
    """Every refusal comes before the module is changed."""
    from .streamed import stream_weight

    layers = list_layers(find_parts(module, source, list_weights(module, floats)))
    buffers = list_unstored(module)
    buffer_bytes = sum(value.nbytes for _, value in buffers)
    _check_budget(layers, budget, buffer_bytes)
    plain, streamed = _divide(layers, budget - buffer_bytes)
    plain_bytes = buffer_bytes + sum(layer.nbytes for layer in plain)
    ring_bytes = min(budget - plain_bytes, sum(aligned(layer.nbytes) for layer in streamed))
    if source.gpu is None:
        memory.claim(plain_bytes + ring_bytes)
    tensors, ring = _load_plain(source, plain), None
    if streamed:
        ring = Ring(source.catalogue, streamed, ring_bytes, source.gpu, host)
        stack.callback(ring.close)
        _keep_weights_apart(stack, module)
        for number, layer in enumerate(streamed):
            for weight, offset in layer.offsets.items():
                tensors[weight] = stream_weight(ring, weight, number, offset)
    _restore_flat_weights(stack, module)
    stack.enter_context(moved_to("cpu" if source.gpu is None else source.gpu, buffers))
    for weight, tensor in tensors.items():
        _install(stack, weight, tensor)
    return Offload(ring, plain_bytes)


@contextlib.contextmanager
def offload(
    module: Any,
    path: Files,
    *,
    device: Any,
    budget_bytes: int,
    host_bytes: int | None = None,
    dtype: Any = None,
) -> Iterator[Offload]:
    """Lets a PyTorch module run on a device, with at most budget_bytes of its weights there.

    The weights come from the files, so the module's own may be on meta. Up to host_bytes of pinned
    memory keep streamed layers packed. See pinstage-offload(7).
    """
    framework = framework_named("pt")
    torch, budget = framework.module, unsigned("budget_bytes", budget_bytes)
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"{type(module).__name__} is no torch.nn.Module; pass the model itself")
    floats = None if dtype is None else framework.dtype(dtypes.named(dtype))
    if floats is not None and not floats.is_floating_point:
        raise ValueError(f"dtype must be a floating-point type, not {floats}")
    source = safe_open(path, "pt", device)._source
    host = _choose_host_bytes(host_bytes, source.gpu)
    with contextlib.ExitStack() as stack:
        with torch.inference_mode(False), torch.no_grad():
            running = _begin(stack, module, source, floats, budget, host)
        if source.gpu is not None:
            # The allocator would reuse the plain weights while other streams still read them.
            stack.callback(torch.cuda.synchronize, source.gpu)
        yield running
