# SPDX-License-Identifier: MIT
def probe_file(path: bytes, /) -> str | None:
    """The format that a file's content names, such as "npy". A pipe has none, and is not opened."""
