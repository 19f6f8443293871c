# SPDX-License-Identifier: MIT
"""Which tensors of a PyTorch state dict share memory, as tied weights do."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from .._arrays.inspection import view_of
from .._arrays.view import View


class _Range(NamedTuple):
    name: str
    start: int
    end: int
    is_dense: bool  # Every byte of the range belongs to the tensor.


def _is_dense(view: View) -> bool:
    packed = view.itemsize
    for stride, size in sorted(zip(view.strides, view.shape, strict=True)):
        if size > 1 and stride != packed:
            return False
        packed *= size
    return True


def plain_views(state: Mapping[str, Any]) -> dict[str, View]:
    """Leaves out what has no memory of its own, such as a meta tensor or a module's extra state."""
    views = {}
    for name, tensor in state.items():
        try:
            views[name] = view_of(tensor)
        except (TypeError, ValueError):
            continue
    return views


def _overlapping_ranges(views: Mapping[str, View]) -> list[list[_Range]]:
    groups: list[list[_Range]] = []
    gpu, end = None, 0
    for name, view in sorted(views.items(), key=lambda item: (str(item[1].gpu), item[1].address)):
        if not view.nbytes:
            continue
        if view.gpu != gpu or view.address >= end:
            groups.append([])
            gpu, end = view.gpu, 0
        groups[-1].append(_Range(name, view.address, view.address + view.reach, _is_dense(view)))
        end = max(end, groups[-1][-1].end)
    return groups


def overlapping(views: Mapping[str, View]) -> list[list[str]]:
    """Groups the names whose memory overlaps. Names that start together keep their order."""
    return [[each.name for each in group] for group in _overlapping_ranges(views)]


def duplicates(views: Mapping[str, View], preferred: Container[str] = ()) -> dict[str, str]:
    """Maps each name that need not be stored to the name of a tensor that has all its bytes.

    Among equals a preferred name is kept, or else the first in the alphabet, as in safetensors.
    """

    def rank(each: _Range) -> tuple[int, int, bool, bool, str]:
        return each.start, -each.end, not each.is_dense, each.name not in preferred, each.name

    found = {}
    for group in _overlapping_ranges(views):
        cover = None
        for each in sorted(group, key=rank):
            if cover and each.end <= cover.end:
                found[each.name] = cover.name
            elif each.is_dense:
                cover = each
    return found
