# SPDX-License-Identifier: MIT
"""One data set, shared by ranks, threads and the workers of a DataLoader."""

import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

from pinstage import Loader
from support import python

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")


@pytest.fixture
def numbers(tmp_path):
    """Makes a file in which each record is its number."""

    def make(count):
        np.save(tmp_path / f"{count}.npy", np.arange(count))
        return tmp_path / f"{count}.npy"

    return make


def epoch_of(loader):
    return [batch.tolist() for batch in loader]


def assert_evenly_shared(ranks, count):
    batches = sum(ranks, [])
    assert sorted(sum(batches, [])) == list(range(count))
    assert len({len(rank) for rank in ranks}) == 1
    assert all(batches)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("count", "size", "world"), [(10, 2, 3), (10, 2, 4), (9, 4, 2), (3, 60, 3), (1000, 64, 8)]
)
def test_ranks_get_every_record_once_in_equally_many_batches(numbers, count, size, world, shuffle):
    path = numbers(count)
    loaders = [Loader(path, size, shuffle=shuffle, rank=rank, world=world) for rank in range(world)]
    for _ in range(2):
        ranks = list(map(epoch_of, loaders))
        assert_evenly_shared(ranks, count)
        assert list(map(len, ranks)) == list(map(len, loaders))


def test_a_shuffled_epoch_that_cannot_be_spread_leaves_out_fewer_records_than_ranks(numbers):
    path = numbers(11)
    ranks = [epoch_of(Loader(path, shuffle=True, rank=rank, world=3)) for rank in range(3)]
    assert np.unique(ranks).size == np.size(ranks) == 9


def test_a_group_gives_the_rank_and_the_world(numbers, path):
    script = """
        import os, sys, torch.distributed as dist, pinstage
        rank = 1 if os.fork() == 0 else 0
        dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
        second_alone = dist.new_group([1])
        for group in None, second_alone:
            try:
                got = [batch.tolist() for batch in pinstage.Loader(sys.argv[1], 2, group=group)]
            except ValueError as error:
                got = str(error).partition(";")[0]
            os.write(1, f"{rank} {got}\\n".encode())
        dist.barrier()
        dist.destroy_process_group()
        if rank == 0:
            os.wait()
    """
    assert sorted(
        python(script, numbers(4), path, GLOO_SOCKET_IFNAME="lo").stdout.splitlines()
    ) == [
        "0 [[0, 1]]",
        "0 this process is not in the group",
        "1 [[0, 1], [2, 3]]",
        "1 [[2, 3]]",
    ]


def test_threads_that_share_an_iterator_get_each_record_once_despite_exceptions(numbers):
    def sometimes_fail(arrays):
        if next(calls) % 7 == 0:
            raise InterruptedError
        return arrays[0]

    def take(_):
        taken = []
        while True:
            try:
                for batch in iterator:
                    assert batch.tolist() == loader.indices
                    taken += batch[: len(batch) - loader.padding].tolist()
                return taken
            except InterruptedError:
                pass

    loader, calls = Loader(numbers(2003), 8, shuffle=True, pad=True, prefetch=2), itertools.count()
    loader._form, iterator = sometimes_fail, iter(loader)
    with ThreadPoolExecutor(4) as threads:
        assert sorted(sum(threads.map(take, range(4)), [])) == list(range(2003))
    assert loader.epoch == 1


def test_a_thread_sees_the_indices_of_its_own_batch_or_else_the_latest(numbers):
    loader = Loader(numbers(5), 2, pad=True)
    iterator = iter(loader)

    def take_in_another_thread():
        thread = threading.Thread(target=next, args=[iterator])
        thread.start()
        thread.join()

    take_in_another_thread()
    assert loader.indices == [0, 1]
    next(iterator)
    take_in_another_thread()
    assert (loader.indices, loader.padding) == ([2, 3], 0)


def test_an_interrupt_loses_no_batch_while_other_threads_take_some(numbers):
    script = """
        import random, signal, sys, threading, pinstage
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(1)
        iterator = iter(pinstage.Loader(sys.argv[1], framework="np", prefetch=2))
        ours, theirs, interrupts = [], [], 0
        other = threading.Thread(target=theirs.extend, args=[iterator])
        while True:
            if interrupts == 20 and not other.ident:
                other.start()
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(0.00001, 0.0005))
                for batch in iterator:
                    ours += [batch]
                signal.setitimer(signal.ITIMER_REAL, 0)
                break
            except KeyboardInterrupt:
                interrupts += 1
        other.join()
        print(sorted(int(batch[0]) for batch in ours + theirs) == list(range(5000)))
    """
    assert python(script, numbers(5000)).stdout == "True\n"


class Batches(IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        """A refusal is yielded, since a DataLoader that has raised takes seconds to shut down."""
        try:
            yield from epoch_of(self.make())
        except (ValueError, RuntimeError) as error:
            yield repr(error)


def through_workers(make, workers=2):
    batches = Batches(make)
    return list(DataLoader(batches, None, num_workers=workers, multiprocessing_context="fork"))


def test_workers_refuse_to_repeat_the_data_set_unless_they_are_told_their_share(numbers):
    def own_rank():
        return Loader(path, 2, rank=torch.utils.data.get_worker_info().id, world=2)

    path = numbers(4)
    assert re.match("ValueError.*split_workers=True", through_workers(lambda: Loader(path, 2))[0])
    inherited = Loader(path, 2, split_workers=True)
    assert "in the worker, with split_workers=True" in through_workers(lambda: inherited)[0]
    assert epoch_of(inherited) == [[0, 1], [2, 3]]
    assert through_workers(own_rank) == [[0, 1], [2, 3]]
    assert through_workers(lambda: Loader(path, 2), workers=1) == [[0, 1], [2, 3]]
    assert through_workers(lambda: Loader(path, 4, split_workers=False)) == [[0, 1, 2, 3]] * 2


def test_split_workers_give_the_batches_of_a_lone_loader(numbers):
    path = numbers(23)
    split = through_workers(lambda: Loader(path, 5, shuffle=True, split_workers=True))
    assert split == epoch_of(Loader(path, 5, shuffle=True))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("count", "size", "world"), [(7, 1, 1), (2, 4, 1), (14, 1, 2), (25, 4, 2), (103, 5, 3)]
)
def test_each_record_comes_once_over_all_workers_and_ranks(
    numbers, monkeypatch, count, size, world, shuffle
):
    def make(rank, worker):
        info = SimpleNamespace(id=worker, num_workers=3)
        monkeypatch.setattr(torch.utils.data, "get_worker_info", lambda: info)
        return Loader(path, size, shuffle=shuffle, rank=rank, world=world, split_workers=True)

    path = numbers(count)
    loaders = [[make(rank, worker) for worker in range(3)] for rank in range(world)]
    for _ in range(2):
        ranks = [sum(map(epoch_of, workers), []) for workers in loaders]
        assert_evenly_shared(ranks, count)
        assert list(map(len, ranks)) == [sum(map(len, workers)) for workers in loaders]
