# SPDX-License-Identifier: MIT
"""Which part of a data set is this process's, among ranks and a DataLoader's workers."""

import os
import sys
from typing import Any, NamedTuple

from .._arguments import unsigned


class Share(NamedTuple):
    rank: int
    world: int
    worker: int
    workers: int

    @property
    def library_rank(self) -> int:
        """Ranks are adjacent, so that workers in turn give the full batches of a lone loader."""
        return self.worker * self.world + self.rank

    @property
    def library_world(self) -> int:
        return self.workers * self.world


def current_worker() -> Any:
    """PyTorch's WorkerInfo in a worker of a DataLoader, and otherwise None."""
    data = sys.modules.get("torch.utils.data")
    return data.get_worker_info() if data else None


def has_process_group() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def _find_rank_and_world(group: Any) -> tuple[int, int]:
    if has_process_group():
        distributed = sys.modules["torch.distributed"]
        rank = distributed.get_rank(group)
        if rank < 0:
            raise ValueError("this process is not in the group; pass a group that it belongs to")
        return rank, distributed.get_world_size(group)
    if group is not None:
        raise ValueError(
            "a group needs torch.distributed to be initialised; or give rank and world"
        )
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1


def find_share(
    rank: int | None, world: int | None, group: Any, split_workers: bool | None
) -> Share:
    if (rank is None) != (world is None):
        raise ValueError("give both rank and world, or neither")
    if rank is not None and group is not None:
        raise ValueError("give either a group, or rank and world")
    worker = current_worker()
    if rank is None or world is None:
        if worker and worker.num_workers > 1 and split_workers is None:
            raise ValueError(
                f"each of the DataLoader's {worker.num_workers} workers would repeat the data set;"
                " pass split_workers=True to divide it, or False if each has data of its own"
            )
        rank, world = _find_rank_and_world(group)
    rank, world = unsigned("rank", rank, bits=32), unsigned("world", world, least=1, bits=32)
    if rank >= world:
        raise ValueError(f"rank {rank} is outside a world of {world}; ranks count from 0")
    if worker and split_workers:
        return Share(rank, world, worker.id, worker.num_workers)
    return Share(rank, world, 0, 1)
