# SPDX-License-Identifier: MIT
"""Batches that arrive cast, scaled and shifted."""

import numpy as np
import pytest
import torch

from casts import FLOATS, TYPES, WIDE, cast_by_torch, is_offered, on_devices, same_bits, samples
from pinstage import Field, Loader
from support import noise, same


def epoch(field, batch_size=7, **options):
    return torch.cat(list(Loader(field, batch_size, **options)))


@on_devices
@pytest.mark.parametrize("source", TYPES, ids=str)
def test_every_pair_is_cast_as_in_pytorch_or_refused(path, source, device):
    values = samples(source)[None]
    values.view(torch.uint8).numpy().tofile(path)
    for dtype in TYPES:
        field = Field(path, source, values.shape[1], header_bytes=0, cast=dtype)
        if is_offered(source, dtype):
            same_bits(next(iter(Loader(field, device=device))), cast_by_torch(values, dtype))
        else:
            with pytest.raises(ValueError, match=r"no cast from \w+ to \w+: "):
                Loader(field, device=device)


@on_devices
@pytest.mark.parametrize("dtype", WIDE, ids=str)
@pytest.mark.parametrize(
    "record, of_scale, of_bias",
    [
        ((3, 5, 4), (), ()),
        ((3, 5, 4), (), None),
        ((3, 5, 4), None, (4,)),
        ((5, 4, 3), (3,), (3,)),
        ((3, 5, 4), (3, 1, 1), (1, 3, 1, 1)),
        ((3, 3, 3), (3, 1), ()),
        ((2, 3, 5, 4), (3, 1, 1), (4,)),
    ],
    ids=str,
)
def test_a_scale_and_a_bias_broadcast_as_in_pytorch(
    tmp_path, record, of_scale, of_bias, dtype, device
):
    def term(shape):
        values = noise(shape, "float64") / 999
        return torch.tensor(values).to(dtype) if shape else values.item()

    images = noise((20, *record), "uint8")
    np.save(tmp_path / "x.npy", images)
    scale, bias = (None if shape is None else term(shape) for shape in (of_scale, of_bias))
    expected = torch.tensor(images).to(dtype) * (1 if scale is None else scale)
    expected = expected if bias is None else expected + bias
    field = Field(tmp_path / "x.npy", cast=dtype, scale=scale, bias=bias)
    order = [19, 3, 4, 5, 0, 7, 7, 12, 1]
    same_bits(epoch(field, order=order, device=device), expected[order])


def test_floats_are_scaled_in_their_own_type_by_lists(path, place):
    values = noise((6, 2, 3), "float32")
    values.tofile(path)
    field = Field(path, "float32", (2, 3), header_bytes=0, scale=[[0.1], [3]], bias=np.float32(7))
    expected = values * np.float32([[0.1], [3]]) + np.float32(7)
    same(place.get(next(iter(Loader(field, 6, **place.options)))), expected)


@pytest.mark.parametrize("option", [{"widen": "int64"}, {"cast": "int32"}, {"cast": "float32"}])
def test_a_big_endian_file_is_widened_and_cast(tmp_path, option, place):
    values = noise((9, 4), "int16")
    np.save(tmp_path / "x.npy", values.astype(">i2"))
    batch = next(iter(Loader(Field(tmp_path / "x.npy", **option), 9, **place.options)))
    same(place.get(batch), values.astype(*option.values()))


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"cast": "int8"}, ValueError, "no cast from U8 to I8"),
        ({"scale": 2}, ValueError, "from U8 to U8 takes no scale"),
        ({"cast": FLOATS[-1], "bias": 2}, ValueError, "from U8 to F8_E8M0 takes no scale"),
        ({"cast": "F32", "widen": "I32"}, ValueError, "exclude each other"),
        ({"cast": "F32", "scale": [1, 2, 3]}, ValueError, r"\(3,\) does not broadcast.*300\)"),
        ({"cast": "F32", "bias": np.ones((2, 1, 1))}, ValueError, "does not broadcast"),
        ({"cast": "F32", "bias": np.ones(300)}, ValueError, "300 channels"),
        ({"cast": "F32", "scale": [[1], [2, 3]]}, ValueError, "ragged"),
        ({"cast": "F32", "scale": []}, ValueError, "empty"),
        ({"cast": "F32", "scale": "1"}, TypeError, "real number"),
    ],
)
def test_refusals(tmp_path, options, error, message):
    np.save(tmp_path / "x.npy", noise((2, 3, 300), "uint8"))
    with pytest.raises(error, match=message):
        Loader(Field(tmp_path / "x.npy", **options))
