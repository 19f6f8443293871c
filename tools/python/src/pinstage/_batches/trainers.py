# SPDX-License-Identifier: MIT
"""What training frameworks need from a loader. None of them is imported here."""

import sys
import traceback
from collections.abc import Callable
from typing import NamedTuple


class Sampler(NamedTuple):
    """The place where training frameworks look for set_epoch()."""

    set_epoch: Callable[[int], None]


def register_as_iterable_dataset(kind: type) -> None:
    """A DataLoader, such as torchdata's stateful one, would otherwise try to index the loader."""
    if data := sys.modules.get("torch.utils.data"):
        data.IterableDataset.register(kind)


def refuse_second_sharing(world: int) -> None:
    """accelerate divides a DataLoader's batches among ranks, and only the stack shows that."""
    module = "accelerate.data_loader"
    if world > 1 and module in sys.modules:
        frames = traceback.walk_stack(sys._getframe())
        if any(frame.f_globals.get("__name__") == module for frame, _ in frames):
            raise RuntimeError(
                "accelerate would divide this rank's share again, and drop records; hand the "
                "Loader itself to prepare(), or make it with rank=0 and world=1"
            )
