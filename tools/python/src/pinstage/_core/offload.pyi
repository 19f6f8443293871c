# SPDX-License-Identifier: MIT
from typing import TypeAlias, type_check_only

from .arrays import Buffer
from .devices import Queue, Stream
from .tensors import Catalogue

@type_check_only
class Offload: ...

# Each member is a tensor's number, its offset in the group, and the type that it is cast to.
Group: TypeAlias = tuple[tuple[int, int, str | None], ...]

OFFLOAD_ALIGNMENT: int

def create_offload(
    queue: Queue,
    catalogue: Catalogue,
    groups: tuple[Group, ...],
    buffer: Buffer,
    host_bytes: int,
    /,
) -> Offload: ...
def take_group(offload: Offload, group: int, held: dict[int, int], /) -> bool:
    """Enters the group's offset in the dict. False: the groups that are held leave no room."""

def put_groups(offload: Offload, held: dict[int, int], after: Stream | None, /) -> None:
    """Puts back the groups in the dict, and removes each from it."""

def query_offload(offload: Offload, /) -> tuple[int, int, int, int, int, int]:
    """The members of struct pinstage_offload_info, in order."""
