# SPDX-License-Identifier: MIT
from .devices import Device, Stream

class Block:
    """Memory with the buffer protocol, which goes back to its pool when it is dropped."""

class Pool:
    def get(
        self, size: int, timeout_ns: int, stream: Stream | None, stream_owner: object, /
    ) -> Block | None:
        """None if the budget stays spent. The stream is the only one that will use the block."""

    def flush(self) -> None:
        """Waits for every GPU in use, and takes back the dropped blocks that had no stream."""

    def trim(self, keep_bytes: int, /) -> None: ...
    def query(self) -> tuple[int, int, int, int, int, int]:
        """The most, held, used and pending bytes; the blocks and bytes that await flush()."""

def create_pool(gpu: Device | None, max_bytes: int, node: int, copy_on_fork: bool = ..., /) -> Pool:
    """A node of -1 is the device's."""
