# SPDX-License-Identifier: MIT
"""Zarr arrays and streams that stay open while their server changes."""

import errno
import gzip
import io
import os

import numpy as np
import pytest
import torch
import zarr

import pinstage
from origin import Reply

ROWS = np.arange(120 * 2000, dtype="int32").reshape(120, 2000)
HOST = {"framework": "np", "device": "cpu"}


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {f"a.zarr/{path.relative_to(folder)}": path.read_bytes() for path in paths}


def serve(origin, folder):
    origin.files.clear()
    for name, data in files_of(folder).items():
        origin.put(name, data)
    return origin.url + "/a.zarr"


@pytest.mark.parametrize("layout", [{}, {"compressors": None}, {"shards": (80, 2000)}])
def test_cached_and_absent_chunks_are_not_asked_for_again(origin, tmp_path, layout):
    stored = zarr.create_array(
        tmp_path, shape=ROWS.shape, dtype="int32", chunks=(40, 2000), fill_value=7, **layout
    )
    stored[:40] = ROWS[:40]
    array = pinstage.Array(serve(origin, tmp_path), **HOST)
    origin.log.clear()

    np.testing.assert_array_equal(array[:, 3:9].read(), stored[:, 3:9])
    assert 3 <= sum("/c/" in request.path for request in origin.log) <= 6
    origin.log.clear()
    np.testing.assert_array_equal(array[:, 1500:].read(), stored[:, 1500:])
    assert not origin.log


@pytest.mark.parametrize(
    "layout", [{}, {"compressors": None}, {"shards": (80, 2000)}, {"zarr_format": 2}]
)
@pytest.mark.parametrize("successor", [ROWS.astype("float32"), ROWS[:40], None])
def test_a_rewritten_or_removed_array_is_stale(origin, tmp_path, layout, successor):
    zarr.create_array(tmp_path / "old", data=ROWS, chunks=(40, 2000), **layout)
    array = pinstage.Array(serve(origin, tmp_path / "old") + "?sig=hunter2", **HOST)
    if successor is not None:
        zarr.create_array(tmp_path / "new", data=successor, chunks=(40, 2000), **layout)
    serve(origin, tmp_path / "new")
    with pytest.raises(OSError, match="since the array was opened") as caught:
        array[80:].read()
    assert caught.value.errno == errno.ESTALE
    assert "hunter" not in str(caught.value)


def test_an_array_may_grow_and_get_attributes(origin, tmp_path):
    stored = zarr.create_array(tmp_path, data=ROWS, chunks=(40, 2000))
    array = pinstage.Array(serve(origin, tmp_path), **HOST)
    stored.append(ROWS)
    stored.attrs["note"] = "longer"
    serve(origin, tmp_path)
    np.testing.assert_array_equal(array.read(), ROWS)


def test_a_chunk_that_was_not_downloaded_is_no_fill_value(hub, tmp_path, environment):
    stored = zarr.create_array(tmp_path / "a", shape=ROWS.shape, dtype="i4", chunks=(40, 2000))
    stored[:80] = ROWS[:80]
    files = files_of(tmp_path / "a")
    commit = hub.commit("me/data", files)
    np.testing.assert_array_equal(pinstage.Array("hf://me/data/a.zarr", **HOST).read(), stored)

    cache = tmp_path / "hf/hub/models--me--data"
    kept = {f"snapshots/{commit}/{k}": v for k, v in files.items() if k != "a.zarr/c/1/0"}
    for name, data in (kept | {f".no_exist/{commit}/a.zarr/c/2/0": b""}).items():
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_bytes(data)
    environment["HF_HUB_OFFLINE"] = "1"
    array = pinstage.Array(f"hf://me/data@{commit}/a.zarr", **HOST)
    for rows in (slice(0, 40), slice(80, 120)):
        np.testing.assert_array_equal(array[rows].read(), stored[rows])
    with pytest.raises(OSError, match="c/1/0 is not in the hub's cache"):
        array.read()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("changes", [False, True])
def test_a_child_goes_on_only_with_its_parents_version_of_a_stream(origin, changes):
    def stream(values, cut_at=None):
        np.save(file := io.BytesIO(), values)
        origin.answer = lambda request: Reply(200, body=file.getvalue(), cut_at=cut_at)

    stream(values := np.arange(1 << 20, dtype="int32"), cut_at=2 << 20)
    array = pinstage.Array(origin.url + "/a.npy", **HOST)
    assert array[:2000].read()[-1] == 1999
    stream(values + changes)
    if not (child := os.fork()):
        status = 1
        try:
            status = 0 if np.array_equal(array.read(), values) else 1
        except OSError as error:
            status = error.errno
        finally:
            os._exit(status)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (errno.ESTALE if changes else 0)
    stream(values)
    np.testing.assert_array_equal(array.read(), values)


def test_one_lane_serves_every_kind_of_source(origin, tmp_path, request):
    request.addfinalizer(pinstage.configure)
    pinstage.configure(threads=1)
    tensors = {"rows": ROWS}
    plain = pinstage.save(tensors)
    pinstage.save_file(tensors, packed := io.BytesIO(), pack=True)
    pinstage.save_zarr(ROWS, tmp_path / "a.zarr")
    np.save(tmp_path / "a.npy", ROWS)
    ids = np.arange(20_000) % len(ROWS)
    np.testing.assert_array_equal(
        pinstage.Array(tmp_path / "a.npy", **HOST)[ids, :2].read(), ROWS[ids, :2]
    )
    module = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(4)))
    pinstage.save_model(module, tmp_path / "m")
    options = {"device": "cpu", "budget_bytes": 20_000, "host_bytes": 1 << 20}
    with pinstage.offload(module, tmp_path / "m", **options):
        module(module(torch.ones(64)))
    for source in origin.put("m", plain), packed.getvalue(), gzip.compress(plain):
        np.testing.assert_array_equal(pinstage.load_file(source, **HOST)["rows"], ROWS)
    np.testing.assert_array_equal(pinstage.Array(tmp_path / "a.zarr", **HOST).read(), ROWS)
