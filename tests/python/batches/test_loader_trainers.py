# SPDX-License-Identifier: MIT
"""A loader in the hands of Lightning, accelerate and torchdata."""

import json
from pathlib import Path

import numpy as np
import pytest

from pinstage import Loader
from support import python

RECORDS = 22  # three batches of up to 4 for each of two ranks


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    path = tmp_path_factory.mktemp("trainers") / "numbers.npy"
    np.save(path, np.arange(RECORDS))
    return path


@pytest.fixture(scope="module")
def ranks(numbers):
    """What each of two ranks has seen, and its batches of three epochs without a trainer."""
    python(
        Path(__file__).with_name("trainers.py").read_text(), numbers.parent, GLOO_SOCKET_IFNAME="lo"
    )
    seen = [json.loads(numbers.with_name(f"{rank}.json").read_text()) for rank in range(2)]
    return [(seen[rank], three_epochs(make_loader(numbers, rank))) for rank in range(2)]


def make_loader(numbers, rank):
    return Loader(numbers, 4, shuffle=True, rank=rank, world=2)


def three_epochs(loader):
    return [batch.tolist() for _ in range(3) for batch in loader]


def test_lightning_gives_each_rank_its_share_of_a_loader_that_was_made_before_the_ranks(ranks):
    for seen, expected in ranks:
        assert seen["lightning"] == expected
    assert sorted(sum((seen["validated"] for seen, _ in ranks), [])) == sorted(
        [*range(RECORDS)] * 3
    )


@pytest.mark.parametrize(
    ("run", "done"),
    [
        ("steps/step=2", 2),
        ("steps/step=3", 3),
        ("steps/step=4", 4),
        ("epochs/epoch=0", 3),
        ("endless", 4),
    ],
)
def test_lightning_resumes_at_the_next_batch(ranks, run, done):
    for seen, expected in ranks:
        assert seen[run] == expected[done:]


def test_accelerate_shares_once_and_resumes(ranks):
    for seen, expected in ranks:
        assert seen["accelerate"] == expected
        assert seen["loaded"] == expected[4:6]
        assert "hand the Loader itself to prepare()" in seen["wrapped"]


def in_stateful_dataloader(loader):
    module = pytest.importorskip("torchdata.stateful_dataloader", reason="needs torchdata")
    return module.StatefulDataLoader(loader, batch_size=None)


def in_nodes(loader):
    nodes = pytest.importorskip("torchdata.nodes", reason="needs torchdata")
    return nodes.Loader(nodes.IterableWrapper(loader))


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("wrap", [in_stateful_dataloader, in_nodes])
def test_torchdata_resumes_without_reading_the_earlier_batches(numbers, wrap, rank):
    expected, first = three_epochs(make_loader(numbers, rank)), wrap(make_loader(numbers, rank))
    assert [batch.tolist() for batch in first] + [next(iter(first)).tolist()] == expected[:4]
    loader = make_loader(numbers, rank)
    resumed = wrap(loader)
    resumed.load_state_dict(first.state_dict())
    assert [batch.tolist() for _ in range(2) for batch in resumed] == expected[4:]
    assert loader.stats().batches == 5
