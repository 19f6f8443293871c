# SPDX-License-Identifier: MIT
"""Endless iteration, transforms and statistics."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pinstage import Loader, Mix


@pytest.fixture
def ten(tmp_path):
    np.save(tmp_path / "ten.npy", np.arange(10))
    return tmp_path / "ten.npy"


def lists(batches, count=None):
    return [batch.tolist() for batch in islice(batches, count)]


def test_an_endless_loader_joins_its_epochs_and_goes_on_after_a_break_or_a_restore(ten):
    plain = Loader(ten, 4, shuffle=True)
    expected = sum((lists(plain) for _ in range(4)), [])
    endless, resumed = (Loader(ten, 4, shuffle=True, endless=True) for _ in range(2))
    assert lists(endless, 4) + lists(endless, 3) == expected[:7]
    assert (endless.epoch, len(endless)) == (2, 3)
    resumed.load_state_dict(endless.state_dict())
    assert lists(resumed, 5) == expected[7:]
    resumed.set_epoch(1)
    assert lists(resumed, 4) == expected[3:7]


def test_an_endless_worker_passes_over_the_steps_that_have_nothing_for_it(ten, monkeypatch):
    info = SimpleNamespace(id=1, num_workers=2)
    monkeypatch.setattr(torch.utils.data, "get_worker_info", lambda: info)
    assert lists(Loader(ten, 4, endless=True, split_workers=True), 3) == [[4, 5, 6, 7]] * 3
    assert lists(Loader(ten, 10, endless=True, split_workers=True), 3) == []
    mixed = Loader(Mix([ten, ten], [1, 1], count=6), 4, split_workers=True)
    assert (lists(mixed), mixed.sources) == ([[2, 2]], [0, 1])


def test_a_transform_gets_the_whole_batch_and_sees_its_indices(ten, place):
    def transform(batch):
        return (batch["a"] + batch["b"]).tolist(), loader.indices, loader.sources

    loader = Loader({"a": ten, "b": ten}, 8, transform=transform, **place.options)
    assert list(loader)[1] == ([16, 18], [8, 9], [0, 0])
    with pytest.raises(TypeError, match="transform must be a function"):
        Loader(ten, transform="flip")


@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_a_batch_whose_transform_fails_comes_again(ten, raised, seen):
    def transform(batch):
        if failure := failures.pop():
            raise failure
        return batch

    failures, loader = [None, None, raised, None], Loader(ten, 4, transform=transform)
    iterator = iter(loader)
    next(iterator)
    with pytest.raises(seen):
        next(iterator)
    assert loader.indices == [0, 1, 2, 3]
    assert lists(iterator) == [[4, 5, 6, 7], [8, 9]]


def test_statistics_count_across_epochs_and_include_the_wait_for_the_first_batch(ten):
    loader = Loader(ten, 4)
    assert loader.stats() == (0, 0, 0, 0, "unknown")
    lists(loader), lists(loader)
    stats = loader.stats()
    assert (stats.batches, stats.bytes) == (6, 160)
    assert 0 < stats.waited_seconds <= stats.seconds
    assert stats.limit != "unknown"
