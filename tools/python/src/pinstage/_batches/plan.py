# SPDX-License-Identifier: MIT
"""What a Loader was asked for, and the library's loader that gives one process its share of it."""

import array
import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .. import _core as core
from .._arguments import pack_numbers, unsigned
from .._device import queue_of
from .share import Share

ROUTES = {
    "auto": core.ROUTE_AUTO,
    "buffered": core.ROUTE_BUFFERED,
    "direct": core.ROUTE_DIRECT,
    "mapped": core.ROUTE_MAPPED,
}

# The names that the library's refusals have for a C program, and those for a Python one.
_PYTHON_WORDS = {
    " (PINSTAGE_LOADER_DROP_REMAINDER)": "=True",
    "(PINSTAGE_LOADER_PAD_REMAINDER)": "with pad=True",
    "or pad the remainder": "or padding with pad=True in place of drop_last",
    "pinstage_loader_save_state wrote": "state_dict() gave",
}


@contextlib.contextmanager
def in_python_words() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = str(error)
        for theirs, ours in _PYTHON_WORDS.items():
            message = message.replace(theirs, ours)
        error.args = (message,)
        raise


def order_of(order: Iterable[int]) -> "array.array[int]":
    listed = order.tolist() if hasattr(order, "tolist") else list(order)
    if listed and isinstance(listed[0], bool):
        raise TypeError("the order must have the numbers of records, and not be a mask")
    try:
        numbers = array.array("Q", listed)
    except OverflowError:
        raise ValueError("the order has a number that is negative, or too large") from None
    if not numbers:
        raise ValueError("the order is empty")
    return numbers


class Opened(NamedTuple):
    handle: "core.Loader"
    length: int  # of an epoch, in records and for all ranks
    rows: int  # the most that a batch has
    trims: bool  # the library pads, and the padding is to be cut off again


class Plan(NamedTuple):
    """All that is the same for every rank."""

    # The path of a file object is valid only while it is kept, and files are opened again.
    fields: "tuple[core.LoaderField, ...]"
    shares: tuple[int, ...] | None  # of a mix, whose fields are those of each source in turn
    order: "array.array[int] | None"
    flags: int
    batch_size: int
    seed: int
    drop_last: bool | None
    pad: bool
    prefetch: int
    route: int

    def open(self, share: Share, gpu: int | None) -> Opened:
        """Makes the library's loader, for which each worker is a rank.

        Workers, unlike ranks, need not take equally many batches. Where that leaves the ranks
        even, the library pads and the padding is trimmed, so any number of records divides.
        """
        pad = self.pad or (self.drop_last is False and share.world > 1)
        spreads = not (self.drop_last or pad)
        if spreads and share.workers > 1 and 1 in (share.world, self.batch_size):
            handle, length = self._create(share, gpu, pad=True)
            if length % share.world == 0:
                return Opened(handle, length, self.batch_size, trims=True)
        handle, length = self._create(share, gpu, pad)
        rows = self.batch_size if pad else min(self.batch_size, length)
        return Opened(handle, length, rows, trims=False)

    def _create(self, share: Share, gpu: int | None, pad: bool) -> "tuple[core.Loader, int]":
        """Gives the library's loader, and the length of its epochs."""
        remainder = core.LOADER_DROP_REMAINDER if self.drop_last else 0
        options = (
            self.flags | (core.LOADER_PAD_REMAINDER if pad else remainder),
            self.batch_size,
            self.seed,
            None if self.order is None else self.order.tobytes(),
            share.library_rank,
            unsigned("world", share.library_world, bits=32),
            self.prefetch,
            self.route,
        )
        queue = queue_of(gpu, core.QUEUE_SPARE_CPUS)
        shares = None if self.shares is None else pack_numbers(self.shares)
        with in_python_words():
            handle = core.create_loader(queue, self.fields, options, shares)
        if self.shares:
            return handle, sum(self.shares)
        return handle, len(self.order) if self.order else core.query_loader(handle)[0]
