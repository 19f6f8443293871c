# SPDX-License-Identifier: MIT
"""Ordering a transfer after the work that is queued on its arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import _core as core
from .._device import device_of, queue_of, wrap_stream
from .frameworks import frameworks_on_gpus
from .view import View

_LEGACY_STREAM = 1  # CUDA's other name for stream 0


class Stream(NamedTuple):
    gpu: int
    native: int | None  # None stands for all of the GPU's streams.


def _stream_on(gpu: int, source: int | Callable[[int], int] | None) -> Stream:
    native = source(gpu) if callable(source) else source
    return Stream(gpu, 0 if native == _LEGACY_STREAM else native)


def _is_pinned(view: View) -> bool:
    return view.gpu is None and all(view.shape) and core.is_pinned(view.address)


def _current_streams() -> list[Stream]:
    """Pinned memory does not say who copies it, so every framework and GPU in use counts.

    Without a framework no stream is the current one, and all of them count.
    """
    frameworks, gpus = frameworks_on_gpus(), core.list_active_gpus()
    if not frameworks:
        return [Stream(gpu, None) for gpu in gpus]
    current = frameworks[0].current_gpu() if len(gpus) > 1 else None
    streams = [_stream_on(gpu, framework.stream) for framework in frameworks for gpu in gpus]
    return sorted(streams, key=lambda stream: (stream.gpu != current, not stream.native))


def _streams_of(views: Sequence[View]) -> list[Stream]:
    """Those that may have work on the arrays. The likeliest to be busy comes first."""
    sources = dict.fromkeys((view.gpu, view.stream) for view in views)
    streams = [_stream_on(gpu, source) for gpu, source in sources if gpu is not None]
    if len({stream.gpu for stream in streams}) > 1:
        raise ValueError("the arrays are on different GPUs; move them to one")
    if any(map(_is_pinned, views)):
        streams += _current_streams()
    return list(dict.fromkeys(streams))


def _wait_for(stream: Stream) -> None:
    if stream.native is None:
        core.synchronize(device_of(stream.gpu))
    else:
        core.wait_for_stream(queue_of(stream.gpu), wrap_stream(stream.gpu, stream.native))


def wait_for_queued_work(view: View) -> None:
    """Afterwards the CPU may use the array."""
    for stream in _streams_of([view]):
        _wait_for(stream)


def order_after(views: Sequence[View]) -> "tuple[core.Queue, core.Stream | None]":
    """Gives a transfer's queue, and the one stream that it can wait for in the background.

    Any other stream is waited for here.
    """
    streams = _streams_of(views)
    gpu: int | None
    if streams and streams[0].native is not None:
        gpu, after = streams[0].gpu, wrap_stream(streams[0].gpu, streams[0].native)
        del streams[0]
    else:
        gpu, after = next((view.gpu for view in views if view.gpu is not None), None), None
    for stream in streams:
        _wait_for(stream)
    return queue_of(gpu), after
