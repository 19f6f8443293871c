# SPDX-License-Identifier: MIT
"""Whether a file has changed while another library parsed it."""

import os

from . import _core as core
from . import _urls as urls

Version = tuple[int, ...]


def version_of(path: bytes) -> Version:
    if urls.is_url(path):
        return (urls.version_of(path),)
    status = os.stat(path)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def settled_version_of(path: bytes) -> Version:
    """Returns only when any write would give the file another version.

    The times miss a write that is under way, one within the same tick of the kernel's clock as the
    last, and a store to a dirty page of a mapping. Opening a file for one version rules those out.
    """
    version = version_of(path)
    if not urls.is_url(path) and os.path.isfile(path):
        core.open_file(path, core.FILE_SAME_VERSION)
    return version
