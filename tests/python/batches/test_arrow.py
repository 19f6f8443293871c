# SPDX-License-Identifier: MIT
"""Columns of Arrow files, as pyarrow and datasets write them."""

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from record_files import bytes_of, rows_of

from pinstage import Records

LISTS = [list(range(number, number + number % 4)) for number in range(50)]
WORDS = ["é" * (number % 3) + "x" * (number % 2) for number in range(50)]


def write(path, column, new=pa.ipc.new_stream, **options):
    table = pa.table({"before": list(range(len(column))), "it": column})
    with new(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=16)
    return path


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize(
    ("kind", "values", "dtype"),
    [
        (pa.list_(pa.int32()), LISTS, "int32"),
        (pa.large_list(pa.uint16()), LISTS, "uint16"),
        (pa.list_(pa.list_(pa.float32(), 2)), [[[x, -x] for x in row] for row in LISTS], "float32"),
        (pa.list_(pa.int8(), 3), [[x, 1, 2] for x in range(50)], "int8"),
        (pa.list_(pa.int64()), [[]] * 20, "int64"),
        (pa.float64(), [x / 3 for x in range(50)], "float64"),
        (pa.timestamp("s"), list(range(50)), "int64"),
    ],
)
def test_numbers(tmp_path, new, kind, values, dtype):
    rows = rows_of(Records.arrow(write(tmp_path / "a", pa.array(values, kind)[3:], new), "it"))
    assert rows[0].dtype == dtype
    assert [row.tolist() for row in rows] == [np.ravel(row).tolist() for row in values[3:]]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), pa.large_binary()])
def test_text_in_several_files(tmp_path, kind):
    for name, words in ("a", WORDS[:21]), ("b", []), ("c", WORDS[21:]):
        write(tmp_path / name, pa.array(words).cast(kind))
    assert bytes_of(Records.arrow(tmp_path / "?", "it")) == [word.encode() for word in WORDS]


def test_what_datasets_saves(tmp_path):
    images = [{"bytes": word.encode() + b"!", "path": None} for word in WORDS]
    grids = [[[number, 1], [2, 3]] for number in range(50)]
    data = datasets.Dataset.from_dict({"ids": LISTS, "text": WORDS, "image": images, "grid": grids})
    data = data.cast_column("image", datasets.Image(decode=False))
    data = data.cast_column("grid", datasets.Array2D((2, 2), "int16"))
    data.save_to_disk(str(tmp_path), num_shards=3)
    files = tmp_path / "*.arrow"
    assert [row.tolist() for row in rows_of(Records.arrow(files, "ids", cast="float32"))] == LISTS
    assert bytes_of(Records.arrow(files, "text")) == [word.encode() for word in WORDS]
    assert bytes_of(Records.arrow(files, "image.bytes")) == [image["bytes"] for image in images]
    assert [row.reshape(2, 2).tolist() for row in rows_of(Records.arrow(files, "grid"))] == grids
    with pytest.raises(ValueError, match=r"is a struct; choose among .*image\.bytes"):
        Records.arrow(files, "image")


@pytest.mark.parametrize(
    ("column", "options", "words"),
    [
        ([*WORDS[:20], None], {}, "has a null in row 20"),
        ([*LISTS[:19], [1, None], [2]], {}, "has a null in row 19"),
        (LISTS, {"compression": "zstd"}, "is compressed"),
        (WORDS, {"compression": "lz4"}, "is compressed"),
        ([True], {}, "holds bool"),
        (pa.array(WORDS).dictionary_encode(), {}, "holds dictionary"),
        (pa.array(WORDS, pa.string_view()), {}, "holds string_view"),
    ],
)
def test_what_does_not_lie_plainly_in_the_file_is_refused(tmp_path, column, options, words):
    with pytest.raises(ValueError, match=f"a.arrow: column 'it' {words}"):
        Records.arrow(write(tmp_path / "a.arrow", column, **options), "it")


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_a_file_is_refused_wherever_it_is_cut(tmp_path, new):
    path = write(tmp_path / "a.arrow", [[0, 0]] * 40, new)
    whole = path.read_bytes()
    for size in range(0, len(whole), 8):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"a\.arrow: column 'it' (is cut|cannot be read)"):
            Records.arrow(path, "it")


def test_the_wrong_column_format_or_type_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"'other' is not there .* \['before', 'it'\]"):
        Records.arrow(write(tmp_path / "a", LISTS), "other")
    with pytest.raises(ValueError, match=r"holds int64 in .*a and bytes in .*b"):
        Records.arrow([tmp_path / "a", write(tmp_path / "b", WORDS)], "it")
    pyarrow.parquet.write_table(pa.table({"it": LISTS}), tmp_path / "c")
    with pytest.raises(ValueError, match="is Parquet"):
        Records.arrow(tmp_path / "c", "it")
    with pytest.raises(IsADirectoryError, match=r"name its files, as in .*/\*\.arrow"):
        Records.arrow(tmp_path, "it")
