# SPDX-License-Identifier: MIT
"""Zarr groups on a server that has no listings, and compressed files."""

import gzip
import json

import numpy as np
import pytest
import safetensors.numpy
import zarr

from helpers import fetch_tensors, make_tensors, refusal, report, same_tensors
from origin import Reply

VALUES = np.arange(30, dtype="u2").reshape(5, 6)
IMAGE = {"multiscales": [{"datasets": [{"path": "fine"}, {"path": "coarse"}]}]}


def serve(origin, folder):
    for file in folder.rglob("*"):
        if file.is_file():
            origin.put(f"g.zarr/{file.relative_to(folder)}", file.read_bytes())
    return origin.url + "/g.zarr"


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_group_is_read_from_its_consolidated_metadata(origin, tmp_path, zarr_format):
    group = zarr.create_group(tmp_path, zarr_format=zarr_format)
    group.create_group("deep").create_array("50% ?#é", data=VALUES, chunks=(2, 4))
    assert "name one of its arrays" in refusal("inspect", serve(origin, tmp_path))
    zarr.consolidate_metadata(tmp_path)
    url = serve(origin, tmp_path) + "?token=secret"
    same_tensors(fetch_tensors(url), {"deep/50% ?#é": VALUES})


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_images_are_found_by_their_attributes(origin, tmp_path, zarr_format):
    def describe(attributes):
        return {"attributes": {"ome": attributes} if zarr_format == 3 else attributes}

    layout = describe({"bioformats2raw.layout": 3})
    root = zarr.create_group(tmp_path, zarr_format=zarr_format, **layout)
    images = [root.create_group(name, **describe(IMAGE)) for name in "01"]
    labels = images[1].create_group("labels", **describe({"labels": ["cells"]}))
    expected = {}
    for image in [*images, labels.create_group("cells", **describe(IMAGE))]:
        for name, values in [("fine", VALUES), ("coarse", VALUES[::2, ::2])]:
            expected[image.create_array(name, data=values).path] = values
    url = serve(origin, tmp_path)
    same_tensors(fetch_tensors(url), expected)
    assert list(fetch_tensors(url, "--level", 1)) == ["0/coarse"]


@pytest.mark.parametrize("path", ["../other", "/other", "a/../../other"])
def test_no_path_from_metadata_leaves_the_group(origin, path):
    group = {"zarr_format": 3, "node_type": "group"}
    for more in [
        {"attributes": {"multiscales": [{"datasets": [{"path": path}]}]}},
        {"consolidated_metadata": {"metadata": {path: group}}},
    ]:
        origin.put("g.zarr/zarr.json", json.dumps(group | more).encode())
        assert "no path within the group" in refusal("load", origin.url + "/g.zarr")
    assert {request.path for request in origin.log} == {"/g.zarr/zarr.json"}


def test_a_store_that_denies_what_it_lacks_still_gives_version_2(origin, tmp_path):
    zarr.create_array(tmp_path, data=VALUES, zarr_format=2)
    url, answer = serve(origin, tmp_path), origin.answer
    origin.answer = lambda request: (
        Reply(403) if (reply := answer(request)).status == 404 else reply
    )
    same_tensors(fetch_tensors(url), {"g": VALUES})
    assert report("inspect", url)["format"] == "zarr"


def test_a_compressed_file_is_decompressed_and_verified(origin):
    tensors = make_tensors(rows=300)
    origin.put("model.gz", gzip.compress(safetensors.numpy.save(tensors), 1))
    same_tensors(fetch_tensors(origin.url + "/model.gz", "--verify"), tensors)
