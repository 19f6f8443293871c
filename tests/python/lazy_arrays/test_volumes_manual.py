# SPDX-License-Identifier: MIT
"""The Python examples of pinstage-volumes(7)."""

import re
from pathlib import Path

import h5py
import mrcfile
import nibabel
import numpy as np
import tifffile
import zarr

import pinstage
from support import HAS_GPU, noise, same

PAGE = (Path(__file__).parents[3] / "man/man7/pinstage-volumes.7").read_text()


def write_files(values):
    zarr.create_array("brain.zarr", data=values, chunks=(32, 16, 32))
    image = zarr.open_group("embryo.ome.zarr", mode="w")
    for name, array in ("0", values), ("1", values[::2]), ("labels/cells/0", values // 2):
        image.create_array(name, data=array)
    image.attrs["ome"] = {"multiscales": [{"datasets": [{"path": "0"}, {"path": "1"}]}]}
    with h5py.File("scan.h5", "w") as file:
        file["exchange/data"] = values
    with tifffile.TiffWriter("cells.ome.tif") as file:
        file.write(values)
        file.write(values[7])
    mrcfile.write("map.mrc", values)
    scan = nibabel.Nifti1Image(values, np.eye(4))
    scan.header.set_slope_inter(1, -1024)
    scan.to_filename("ct.nii.gz")


def test_the_examples_of_the_page(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(pinstage.configure)
    write_files(values := noise((60, 20, 50), "int16"))
    names = {"pinstage": pinstage, "h5py": h5py}
    for example in re.findall(r"\.Bd -literal -offset indent\n(.*?)\.Ed", PAGE, re.S):
        exec(example if HAS_GPU else example.replace('"cuda"', '"cpu"'), names)

    same(zarr.open_array("box.zarr")[...], values[10:50, :, 32:].astype("float32"))
    same(names["cells"].read().numpy(), values // 2)
    expected = {"overview": values[::2], "first": values[0], "label": values[7], "density": values}
    for name, array in (expected | {"hounsfield": values.astype("float32") - 1024}).items():
        same(names[name].cpu().numpy(), array)
    assert (names["batches"], names["info"].budget) == (100, 4 << 30)
