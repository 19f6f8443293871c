# SPDX-License-Identifier: MIT
from typing import TypeAlias, type_check_only

from .tensors import Catalogue

@type_check_only
class Patches: ...

# A catalogue, a tensor's number and its packed slices.
PatchArray: TypeAlias = tuple[Catalogue, int, bytes | None]

def create_patches(arrays: tuple[PatchArray, ...], shape: bytes, count: int, /) -> Patches: ...
def locate_patch(
    patches: Patches, rank: int, seed: int, epoch: int, record: int, /
) -> tuple[int, ...]:
    """Gives the number of the record's array, and then its corner on each axis."""
