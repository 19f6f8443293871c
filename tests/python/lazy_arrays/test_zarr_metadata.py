# SPDX-License-Identifier: MIT
"""The rarer types, fill values and codecs of Zarr, as zarr-python spells them."""

import numcodecs
import numpy as np
import pytest
import zarr
from zarr.codecs import TransposeCodec
from zarr.codecs import numcodecs as wrapped

import pinstage

# zarr-python warns of each type and codec that Zarr 3 has yet to specify.
pytestmark = pytest.mark.filterwarnings(
    "ignore::zarr.errors.ZarrUserWarning", "ignore::FutureWarning"
)

FILLS = [
    ("<f2", 0.1),
    ("<f4", -0.0),
    (">f8", -np.inf),
    ("<u8", 2**64 - 1),
    ("<i8", -(2**63)),
    ("|b1", True),
    (">c16", complex(np.nan, np.inf)),
    ("|S4", b"ab"),
    (">U3", "é😀"),
    ("<M8[s]", np.datetime64("NaT")),
    ("<m8[ms]", np.timedelta64(5, "ms")),
    ("|V4", None),
]


def check(path, dtype, **options):
    """Writes two of an array's four chunks, and compares the bytes that both readers give."""
    array = zarr.create_array(str(path), shape=(4, 5, 3), chunks=(2, 3, 3), dtype=dtype, **options)
    values = np.arange(1, 31, dtype="<u4").reshape(2, 5, 3)
    array[:2] = values.view(dtype) if dtype == "|V4" else values.astype(dtype)
    expected = np.ascontiguousarray(array[...], np.dtype(dtype).newbyteorder("="))
    (loaded,) = pinstage.load_file(path, framework="np").values()
    assert (loaded.dtype, loaded.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_each_kind_of_fill_value_has_its_exact_bits(tmp_path, zarr_format):
    for number, (dtype, fill) in enumerate(FILLS):
        check(tmp_path / str(number), dtype, fill_value=fill, zarr_format=zarr_format)


def test_the_filters_of_format_2_that_round_or_check(tmp_path):
    filters = [numcodecs.Quantize(1, "<f4"), numcodecs.BitRound(2), numcodecs.Fletcher32()]
    for number, each in enumerate([*filters, numcodecs.Adler32(location="end")]):
        check(tmp_path / str(number), "<f4", filters=[each], zarr_format=2)


@pytest.mark.parametrize("numbers", ["<i2", ">i2"])
@pytest.mark.parametrize("dtype", ["<i2", ">i2"])
def test_a_delta_of_format_2_has_a_byte_order_of_its_own(path, dtype, numbers):
    values = (np.arange(40) ** 3 % 30011).astype(dtype)
    zarr.create_array(str(path), data=values, filters=numcodecs.Delta(numbers), zarr_format=2)
    assert pinstage.Array(path, framework="np").read().tolist() == values.tolist()


def test_the_codecs_of_numcodecs_and_several_transposes_in_format_3(tmp_path):
    cases = [
        {"compressors": [wrapped.Shuffle(elementsize=2), wrapped.LZ4(), wrapped.CRC32()]},
        {"compressors": [wrapped.Zlib(), wrapped.CRC32C(location="start")]},
        {"filters": [wrapped.Delta(dtype="<u2")], "shards": (4, 6, 3)},
        {"filters": [TransposeCodec(order=(1, 2, 0)), TransposeCodec(order=(1, 0, 2))]},
    ]
    for number, options in enumerate(cases):
        check(tmp_path / str(number), "<u2", **options)
