# SPDX-License-Identifier: MIT
"""Random boxes and patches of an Array, held against the values that another library reads."""

import os

import numpy as np

import pinstage
from support import same

# The property tests run so many times their usual number of cases.
EFFORT = int(os.environ.get("PINSTAGE_TEST_EFFORT", "1"))

DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "b1"]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def random_sizes(random, rank, least, most):
    return tuple(map(int, random.integers(least, most + 1, rank)))


def random_values(random, shape, dtype):
    """Every byte of a number varies. Half of the arrays repeat a few values, and so compress."""
    dtype = np.dtype(dtype)
    count = pick(random, [5, max(1, int(np.prod(shape)))])
    if dtype.kind in "iu":
        pool = np.frombuffer(random.bytes(count * dtype.itemsize), dtype)
    else:
        pool = random.normal(0, 99, count) + (1j * random.random(count) if dtype.kind == "c" else 0)
        pool = (pool > 0 if dtype.kind == "b" else pool).astype(dtype)
    return np.asarray(pool[random.integers(count, size=shape)], dtype)


def random_box(random, shape):
    """It has slices without steps, and is not empty."""
    ends = [sorted(map(int, random.integers(size, size=2))) for size in shape]
    return tuple(slice(first, last + 1) for first, last in ends)


def random_index(random, shape):
    """It has steps, and perhaps a number or ids on one axis."""
    index = [
        slice(None)
        if random.random() < 0.3
        else slice(part.start, part.stop, pick(random, [1, 1, 3]))
        for part in random_box(random, shape)
    ]
    if shape and random.random() < 0.4:
        axis = random.integers(len(shape))
        ids = random.integers(-shape[axis], shape[axis], 6)
        index[axis] = pick(random, [int(ids[0]), ids])
    return tuple(index)


def native(values):
    values = np.asarray(values)
    return values.astype(values.dtype.newbyteorder("="))


def check_boxes(random, place, array, expected, count=4):
    """Reads all of it, and then boxes into new arrays and, with a cast, into strided ones."""
    expected = native(expected)
    same(place.get(array.read()), expected)
    for _ in range(count if expected.size else 0):
        index = random_index(random, expected.shape)
        box = np.asarray(expected[index])
        same(place.get(array[index].read()), box)
        if expected.dtype.kind != "c":
            wide = place.put(np.zeros((*box.shape, 2), "float64"))
            array[index].read_into(wide[..., 1], cast=True)
            same(place.get(wide), np.stack([np.zeros(box.shape), box], -1))


def check_patches(place, source, expected, shape, convert=lambda patch: patch, **conversion):
    patches = pinstage.Patches(source, shape, count=12, **conversion)
    loader, seen = pinstage.Loader(patches, 4, **place.options), 0
    for batch in loader:
        for patch, corner in zip(place.get(batch), loader.corners, strict=True):
            box = tuple(slice(at, at + size) for at, size in zip(corner.start, shape, strict=True))
            same(patch, convert(native(expected[box])))
            seen += 1
    assert seen == 12
