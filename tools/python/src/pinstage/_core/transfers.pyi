# SPDX-License-Identifier: MIT
from typing import TypeAlias

from .devices import Queue, Stream

# The queue, the stream to start after, what keeps the arrays alive, and whether the call waits.
Submission: TypeAlias = tuple[Queue, Stream | None, object, bool]

# A path to write, its real path, and the flags of pinstage_file_create().
Output: TypeAlias = tuple[bytes, bytes, int]

class Transfer:
    """When it is dropped, a read is cancelled and a write is finished."""

    def wait(self, timeout_ns: int = -1, /) -> None: ...
    def wait_reusable(self, timeout_ns: int = -1, /) -> None: ...
    def done(self) -> bool: ...
    def cancel(self) -> None: ...
    def finish_write(self) -> None:
        """Waits as dropping it would, and warns of a failure."""

def finish_writes() -> None: ...
def cancel_reads() -> None: ...
def count_read_bytes() -> int:
    """The stored bytes that all the reads that have ended in this process have brought."""
