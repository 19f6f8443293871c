# SPDX-License-Identifier: MIT
"""The cache of chunks spares a server."""

import numpy as np
import pytest
import zarr

import pinstage

ROWS = np.arange(120 * 2000, dtype="int32").reshape(120, 2000)


@pytest.mark.parametrize("layout", [{}, {"compressors": None}, {"shards": (80, 2000)}])
def test_cached_and_absent_chunks_are_not_asked_for_again(origin, tmp_path, layout):
    stored = zarr.create_array(
        tmp_path, shape=ROWS.shape, dtype="int32", chunks=(40, 2000), fill_value=7, **layout
    )
    stored[:40] = ROWS[:40]
    for file in (file for file in tmp_path.rglob("*") if file.is_file()):
        origin.put(f"a.zarr/{file.relative_to(tmp_path)}", file.read_bytes())
    array = pinstage.Array(origin.url + "/a.zarr", framework="np", device="cpu")
    origin.log.clear()

    np.testing.assert_array_equal(array[:, 3:9].read(), stored[:, 3:9])
    assert 3 <= len(origin.log) <= 6
    origin.log.clear()
    np.testing.assert_array_equal(array[:, 1500:].read(), stored[:, 1500:])
    assert not origin.log
