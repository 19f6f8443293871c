# SPDX-License-Identifier: MIT
"""TIFF files, held against tifffile. Most are its own, and some are those of Pillow's libtiff."""

import contextlib
import io
import os

import numpy as np
import PIL.Image
import pytest
import tifffile
from boxes import EFFORT, check_boxes, check_patches, pick, random_sizes, random_values

from pinstage import Array
from support import noise, same

GREY = {"photometric": "minisblack"}


def random_page(random):
    """Gives the shape of a page, and the options that say what its axes are."""
    shape, options = random_sizes(random, 2, 2, 50), dict(GREY)
    if random.random() < 0.2:
        shape, options["volumetric"] = (5, *shape), True
    if random.random() < 0.5:
        options["tile"] = (2,) * (len(shape) - 2) + pick(random, [(16, 16), (32, 16)])
    else:
        options["rowsperstrip"] = pick(random, [1, 7, 1000])
    if planar := pick(random, [None, "contig", "separate"]):
        shape = (*shape, 3) if planar == "contig" else (3, *shape)
        options |= {"photometric": "rgb", "planarconfig": planar}
    return shape, options


def write_random(random, path, compression):
    page, options = random_page(random)
    stack = pick(random, [(), (1,), (4,), (2, 1, 3)])
    dtype = pick(random, ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "f2", "f4", "f8"])
    values = random_values(random, stack + page, dtype)
    has_predictor = compression and dtype != "u8" and random.random() < 0.6
    options |= {"compression": compression, "predictor": bool(has_predictor)}
    form = {"byteorder": pick(random, "<>"), "bigtiff": random.random() < 0.3}
    with tifffile.TiffWriter(path, **form) as file:
        if random.random() < 0.6:
            file.write(values, **options)
        else:
            for each in values.reshape(-1, *page):
                file.write(each, metadata=None, **options)


@pytest.mark.parametrize("compression", [None, "zlib", "zstd", "lzw", "packbits"])
def test_random_boxes_equal_those_of_tifffile(place, tmp_path, compression):
    pytest.importorskip("imagecodecs")
    for case in range(16 * EFFORT):
        random = np.random.default_rng([sum(str(compression).encode()), case])
        write_random(random, path := tmp_path / str(case), compression)
        check_boxes(random, place, Array(path, **place.options), tifffile.imread(path), count=3)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"])
def test_the_pages_that_libtiff_writes_have_their_values(place, path, compression):
    values = noise((3, 300, 211), "uint16") // 4000 * 999
    first, *others = map(PIL.Image.fromarray, values)
    predictor = {317: 2} if compression.startswith("tiff") else {}
    first.save(
        path,
        "TIFF",
        append_images=others,
        save_all=True,
        compression=compression,
        tiffinfo=predictor,
    )
    same(place.get(Array(path, **place.options).read()), values)
    check_patches(place, path, values, (2, 200, 9))


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}]
)
def test_a_hyperstack_has_the_axes_of_its_description(path, options):
    tifffile.imwrite(path, values := noise((2, 5, 3, 9, 7), "uint16"), **GREY, **options)
    same(Array(path, framework="np").read(), values)


def test_series_go_by_name_or_number_and_pyramids_by_level(path):
    values, label = noise((64, 48), "uint8"), noise((5, 6), "uint8")
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(values, subifds=1, tile=(16, 16), compression="zlib")
        file.write(values[::2, ::2], subfiletype=1, tile=(16, 16), compression="zlib")
        file.write(label, metadata={"Name": "label"})
    same(Array(path, framework="np").read(), values)
    same(Array(path, level=1, framework="np").read(), values[::2, ::2])
    for name in "label", 1:
        same(Array(path, name=name, framework="np").read(), label)
    with pytest.raises(KeyError, match="no series 2"):
        Array(path, name=2)
    with pytest.raises(ValueError, match="no level 2; it has 2"):
        Array(path, level=2)


def test_the_pages_of_an_ome_image_may_be_in_several_files(tmp_path):
    values = noise((2, 6, 7), "uint8")
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1">'
        f'<UUID FileName="{z}.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z, plane in enumerate(values):
        description = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}"><Image ID="Image:0">'
            '<Pixels Type="uint8" DimensionOrder="XYZCT" SizeX="7" SizeY="6" SizeZ="2" SizeC="1" '
            f'SizeT="1">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{z}.tif", plane, description=description, metadata=None)
    same(Array(tmp_path / "0.tif", framework="np").read(), values)
    (tmp_path / "1.tif").unlink()
    with pytest.raises(ValueError, match="page 1 is missing"):
        Array(tmp_path / "0.tif")


def test_a_tile_that_was_never_written_has_the_value_for_no_data(path):
    tiles = iter([noise((16, 16), "int16"), None])
    no_data = [(42113, "s", 0, "-9999", True)]
    tifffile.imwrite(
        path,
        tiles,
        shape=(16, 32),
        dtype="int16",
        tile=(16, 16),
        compression="zlib",
        extratags=no_data,
    )
    values = Array(path, framework="np").read()
    same(values, tifffile.imread(path))
    assert (values[:, 16:] == -9999).all()


def test_a_file_object_is_read_too():
    tifffile.imwrite(file := io.BytesIO(), values := noise((9, 7)), compression="zlib")
    same(Array(file, framework="np").read(), values)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_cut_file_is_an_error(path, compression):
    tifffile.imwrite(path, noise((32, 32)), tile=(16, 16), compression=compression)
    os.truncate(path, os.path.getsize(path) - 100)
    with pytest.raises(EOFError, match=r"chunk \(1, 1\)"):
        Array(path).read()
    os.truncate(path, 30)
    with pytest.raises(ValueError, match=f"tifffile cannot open '{path}'"):
        Array(path)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zlib"},
        {"compression": "zlib", "metadata": None, "bigtiff": True},
        {"metadata": None},
        {"imagej": True},
        {"imagej": True, "truncate": True},
    ],
    ids=str,
)
def test_a_cut_stack_never_passes_for_a_smaller_one(path, options):
    values = noise((6, 5, 7), "uint8")
    tifffile.imwrite(path, values, **options)
    same(Array(path, framework="np").read(), values)
    for size in range(os.path.getsize(path), 16, -7):
        os.truncate(path, size)
        with contextlib.suppress(EOFError, ValueError):
            same(Array(path, framework="np").read(), values)


@pytest.mark.parametrize(
    ("dtype", "options", "cause"),
    [
        ("uint8", {"compression": "jpeg"}, "compression, JPEG"),
        ("uint8", {"compression": "lzma"}, "compression, LZMA"),
        ("bool", {}, "packed into 1 bits"),
        ("uint16", {"bitspersample": 12}, "packed into 12 bits"),
        ("float32", {"compression": "zlib", "predictor": 34894}, "predictor, FLOATINGPOINTX2"),
    ],
)
def test_a_refusal_names_its_cause(path, dtype, options, cause):
    pytest.importorskip("imagecodecs")
    tifffile.imwrite(path, np.ones((16, 16), dtype), **options)
    with pytest.raises(ValueError, match=f"{cause}.*; read it with tifffile"):
        Array(path)
