# SPDX-License-Identifier: MIT
"""Random Zarr arrays, which zarr-python writes."""

import numcodecs
import numpy as np
import zarr
from boxes import DTYPES, pick, random_box, random_sizes, random_values
from zarr import codecs

KINDS = ["format 2", "format 3", "sharded"]

_BLOSC_CODECS = ["lz4", "lz4hc", "zstd", "zlib", "blosclz"]


def _format_2(random, dtype):
    compressors = [
        None,
        numcodecs.Zstd(1, checksum=bool(random.integers(2))),
        numcodecs.GZip(1),
        numcodecs.Zlib(1),
        numcodecs.LZ4(),
        numcodecs.Blosc(pick(random, _BLOSC_CODECS), shuffle=int(random.integers(3))),
    ]
    filters = [None, None, [numcodecs.Shuffle(dtype.itemsize)], [numcodecs.CRC32()]]
    filters += [[numcodecs.Delta(dtype)]] if dtype.kind in "iu" else []
    return {
        "zarr_format": 2,
        "dtype": dtype,
        "compressors": pick(random, compressors),
        "filters": pick(random, filters),
        "order": pick(random, "CF"),
        "chunk_key_encoding": {"name": "v2", "separator": pick(random, "./")},
    }


def _format_3(random, dtype, chunks, is_sharded):
    shuffle = pick(random, ["noshuffle", "shuffle", "bitshuffle"])
    compressors = [
        [],
        [codecs.ZstdCodec(level=1, checksum=bool(random.integers(2)))],
        [codecs.GzipCodec(level=1)],
        [codecs.BloscCodec(cname=pick(random, _BLOSC_CODECS), shuffle=shuffle)],
    ]
    order = random.permutation(len(chunks)).tolist()
    options = {
        "dtype": dtype.newbyteorder("="),
        "serializer": codecs.BytesCodec(endian="big" if dtype.str[0] == ">" else "little"),
        "filters": pick(random, [[], [codecs.TransposeCodec(order=order)]]),
        "compressors": pick(random, compressors) + pick(random, [[], [codecs.Crc32cCodec()]]),
        "chunk_key_encoding": {
            "name": pick(random, ["default", "v2"]),
            "separator": pick(random, "./"),
        },
    }
    if is_sharded:
        shape = np.multiply(chunks, random_sizes(random, len(chunks), 1, 3)).tolist()
        options["shards"] = {"shape": shape, "index_location": pick(random, ["start", "end"])}
    return options


def write_random(random, path, kind, rank=None, dtypes=DTYPES):
    """Gives the values that zarr-python reads back. Often only a box has ever been written."""
    rank = int(random.integers(kind == "sharded", 5)) if rank is None else rank
    dtype = np.dtype(pick(random, "<>") + pick(random, dtypes))
    most = [0, 900, 70, 22, 9][rank]
    shape = random_sizes(random, rank, 1, most)
    chunks = random_sizes(random, rank, most // 3, most * 2 // 3)
    if kind == "format 2":
        options = _format_2(random, dtype)
    else:
        options = _format_3(random, dtype, chunks, kind == "sharded")
    fills = [0, random_values(random, (), dtype).item()] + [np.nan] * (dtype.kind == "f")
    array = zarr.create_array(
        str(path), shape=shape, chunks=chunks, fill_value=pick(random, fills), **options
    )
    values, box = (
        random_values(random, shape, dtype),
        pick(random, [..., random_box(random, shape)]),
    )
    array[box] = values[box]
    return np.asarray(zarr.open_array(str(path))[...])


def write(path, values, chunks, **options):
    array = zarr.create_array(
        str(path), shape=values.shape, dtype=values.dtype, chunks=chunks, **options
    )
    array[...] = values
    return array
