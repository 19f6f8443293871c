# SPDX-License-Identifier: MIT
"""Writing shards, and reading records back."""

import io
import tarfile

import pinstage


def write_tar(path, members, tar_format=tarfile.PAX_FORMAT, mode="w"):
    with tarfile.open(path, mode, format=tar_format) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def rows_of(records, batch_size=7, **options):
    loader = pinstage.Loader(records, batch_size, device="cpu", framework="np", **options)
    return [row for batch in loader for row in batch.split()]


def bytes_of(records, **options):
    return [row.tobytes() for row in rows_of(records, **options)]
