# SPDX-License-Identifier: MIT
"""A field's scale and bias, broadcast against a record and laid out as the library's channels."""

import array
import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._arrays.frameworks import Shape
from .._arrays.view import packed_strides

_MOST_CHANNELS = 256


class Term(NamedTuple):
    """A scale or a bias, with its values in C order."""

    name: str
    shape: Shape
    values: list[float]


def term_of(name: str, given: Any) -> Term:
    """From a number, nested sequences of numbers, or any framework's array. None has no values."""
    if given is None:
        return Term(name, (), [])
    if hasattr(given, "tolist"):
        given = given.tolist()
    if isinstance(given, numbers.Real):
        return Term(name, (), [float(given)])
    if isinstance(given, (str, bytes)) or not isinstance(given, Sequence):
        raise TypeError(f"{name} must be a real number or an array of them, not {given!r:.80}")
    rows = [term_of(name, row) for row in given]
    if len({row.shape for row in rows}) != 1 or not all(row.values for row in rows):
        raise ValueError(f"{name} is empty or ragged; give a number, or one for each channel")
    return Term(name, (len(rows), *rows[0].shape), [each for row in rows for each in row.values])


def _aligned(term: Term, record: Shape) -> Shape:
    """The term's shape with the record's rank. The term may have an axis of 1 for the batch."""
    batch = (1, *record)
    shape = (1,) * (len(batch) - len(term.shape)) + term.shape
    if len(shape) > len(batch) or any(n not in (1, m) for n, m in zip(shape, batch, strict=True)):
        raise ValueError(
            f"a {term.name} of shape {term.shape} does not broadcast against records of shape "
            f"{record}; give it a shape such as (C,) for channels last or (C, 1, 1) for channels "
            "first"
        )
    return shape[1:]


def _for_each_channel(term: Term, shape: Shape, channels: Shape) -> bytes:
    """Packs the term's values as doubles. A single value stays single."""
    values = term.values
    if len(values) > 1:
        axes = zip(shape, packed_strides(shape, 1), channels, strict=True)
        steps = [[at % size * stride for at in range(count)] for size, stride, count in axes]
        values = [values[sum(offsets)] for offsets in itertools.product(*steps)]
    return array.array("d", values).tobytes()


def lay_out(scale: Term, bias: Term, record: Shape) -> tuple[bytes, bytes, int]:
    """Gives the packed scale and bias, and how many consecutive elements share a channel."""
    of_scale, of_bias = _aligned(scale, record), _aligned(bias, record)
    varying = [axis for axis in range(len(record)) if of_scale[axis] * of_bias[axis] > 1]
    first, end = (varying[0], varying[-1] + 1) if varying else (0, 0)
    channels = record[first:end]
    if math.prod(channels) > _MOST_CHANNELS:
        raise ValueError(
            f"the scale and the bias vary over {math.prod(channels)} channels, and the limit is "
            f"{_MOST_CHANNELS}; apply them to the batches instead"
        )
    return (
        _for_each_channel(scale, of_scale[first:end], channels),
        _for_each_channel(bias, of_bias[first:end], channels),
        math.prod(record[end:]),
    )
