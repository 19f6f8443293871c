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

    Making an index waits until a new write would move the times, even if they count whole seconds.
    Opening the file for one version waits for a write that is under way, and has a store through a
    mapping move them too.
    """
    version = version_of(path)
    if not urls.is_url(path) and os.path.isfile(path):
        core.index_files((path,))
        core.open_file(path, core.FILE_SAME_VERSION)
    return version
