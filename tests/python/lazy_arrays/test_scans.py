# SPDX-License-Identifier: MIT
"""MRC and NIfTI files, held against mrcfile and nibabel, which wrote them."""

import os

import mrcfile
import nibabel
import numpy as np
import pytest
from boxes import EFFORT, check_boxes, check_patches, pick, random_sizes, random_values

import pinstage
from pinstage import Array
from support import noise, python, same


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_random_boxes_equal_those_of_mrcfile(place, tmp_path, compression):
    random = np.random.default_rng(bool(compression))
    for case in range(9 * EFFORT):
        dtype = pick(random, "<>") + pick(random, ["i1", "i2", "u2", "f4", "c8"])
        values = random_values(random, random_sizes(random, 2 + case % 3, 1, 12), dtype)
        with mrcfile.new(path := tmp_path / str(case), values, compression) as file:
            file.set_extended_header(np.zeros(pick(random, [0, 37]), "V1"))
        check_boxes(random, place, Array(path, **place.options), mrcfile.read(path))


def write_nifti(path, values, scaling=(None, None), kind=nibabel.Nifti1Image, order="<"):
    """Gives the values that nibabel reads back."""
    image = kind(values, np.eye(4), kind.header_class(endianness=order), dtype=values.dtype)
    image.header.set_slope_inter(*scaling)
    image.to_filename(path)
    return np.asarray(nibabel.load(path).dataobj)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".hdr", ".hdr.gz"])
def test_random_boxes_equal_those_of_nibabel(place, tmp_path, suffix):
    random = np.random.default_rng(sum(suffix.encode()))
    kinds = [nibabel.Nifti1Image, nibabel.Nifti2Image] if "nii" in suffix else [nibabel.Nifti1Pair]
    for case in range(8 * EFFORT):
        dtype = pick(random, ["u1", "i2", "u2", "i4", "i8", "f4", "f8"])
        values = random_values(random, random_sizes(random, 2 + case % 3, 1, 12), dtype)
        scaling = [(None, None), (1, -1024), (0.0371, 0), (-2.7, 0.3)][case % 4]
        path = tmp_path / f"{case}{suffix}"
        expected = write_nifti(path, values, scaling, pick(random, kinds), pick(random, "<>"))
        assert np.array_equal(expected, values) == (case % 4 == 0)
        check_boxes(random, place, Array(path, **place.options), expected)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
def test_a_scan_is_known_by_its_content(tmp_path, path, suffix):
    expected = write_nifti(tmp_path / f"scan{suffix}", noise((4, 5, 6), "int16"), (2, 1))
    (tmp_path / f"scan{suffix}").rename(path)
    same(Array(path, framework="np").read(), expected)


def test_a_scaled_scan_is_read_as_a_float_that_holds_its_values(place, tmp_path):
    path = tmp_path / "scan.nii"
    expected = write_nifti(path, noise((9, 10, 11), "int16"), (0.5, -1024))
    array = Array(path, **place.options)
    assert (array.dtype, array.nbytes) == ("F64", expected.nbytes)
    same(place.get(array.read("float32")), expected.astype("float32"))
    check_patches(place, path, expected, (3, 4, 5))
    bias = np.arange(5, dtype="float32")
    convert = {"convert": lambda patch: patch.astype("float32") / 4 + bias, "scale": 0.25}
    check_patches(place, path, expected, (3, 4, 5), cast="float32", bias=bias, **convert)
    for refused in (
        lambda: array.read("float16"),
        lambda: array.read_into(place.put(np.zeros(expected.shape, "int16")), cast=True),
        lambda: pinstage.Patches(array, 2, count=1, cast="int32"),
    ):
        with pytest.raises(TypeError, match="is scaled"):
            refused()
    with pytest.raises(TypeError, match="is cast to F32 already"):
        array.to("float32").read("float64")
    write_nifti(tmp_path / "other.nii", noise((9, 10, 11), "int16"), (0.5, 0))
    with pytest.raises(ValueError, match="scaled differently"):
        pinstage.Patches([path, tmp_path / "other.nii"], 2, count=1)


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz", "map.mrc"])
def test_a_cut_file_is_an_error(tmp_path, name):
    path, values = tmp_path / name, noise((30, 30, 30), "int16")
    (mrcfile.write if name == "map.mrc" else write_nifti)(path, values)
    os.truncate(path, os.path.getsize(path) - 100)
    with pytest.raises((EOFError, ValueError), match=name):
        Array(path).read()


def test_colours_are_refused_by_their_type(tmp_path):
    write_nifti(tmp_path / "scan.nii", np.zeros((2, 2), [(name, "u1") for name in "RGB"]))
    with pytest.raises(ValueError, match="'R'.* is no plain number; read it with nibabel"):
        Array(tmp_path / "scan.nii")


def test_a_library_is_imported_only_for_its_own_format(path):
    mrcfile.write(path, noise((2, 2), "int16"))
    script = """
        import sys, pinstage
        libraries = {"h5py", "tifffile", "mrcfile", "nibabel", "zarr"}
        assert not libraries & set(sys.modules)
        sys.modules["mrcfile"] = None
        try:
            pinstage.Array(sys.argv[1], framework="np")
        except ModuleNotFoundError as error:
            print(error)
        del sys.modules["mrcfile"]
        pinstage.Array(sys.argv[1], framework="np")
        assert libraries & set(sys.modules) == {"mrcfile"}
    """
    assert python(script, path).stdout.endswith("needs mrcfile; pip install mrcfile\n")
