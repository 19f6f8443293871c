# SPDX-License-Identifier: MIT
"""Batches, held against plain indexing."""

import itertools
import json
import pickle

import numpy as np
import pytest
import torch

import pinstage
from pinstage import Field, Loader
from support import HAS_GPU, noise, same

IMAGES, LABELS = noise((103, 3, 5), "float32"), noise(103, "int64")


@pytest.fixture
def shards(tmp_path):
    np.save(tmp_path / "0.npy", IMAGES[:40])
    np.save(tmp_path / "1.npy", IMAGES[40:])
    return [tmp_path / "0.npy", tmp_path / "1.npy"]


@pytest.fixture
def numbers(tmp_path):
    """Each record is its number."""
    np.save(tmp_path / "numbers.npy", np.arange(103))
    return tmp_path / "numbers.npy"


def epoch_of(loader):
    return [batch.tolist() for batch in loader]


def test_batches_are_typed_shaped_in_step_and_stay_intact(place, shards, path):
    path.write_bytes(b"head" + LABELS.tobytes())
    data = {"image": shards, "label": Field(path, np.int64, header_bytes=4)}
    with Loader(data, 10, shuffle=True, prefetch=1, **place.options) as loader:
        kept = [(batch, loader.indices) for batch in loader]
        assert len(loader) == len(kept) == 11
    order = [index for _, indices in kept for index in indices]
    assert sorted(order) == list(range(103)) != order
    for batch, indices in kept:
        same(place.get(batch["image"]), IMAGES[indices])
        same(place.get(batch["label"]), LABELS[indices])


def test_windows_of_tokens_arrive_widened_with_their_targets(place, path):
    tokens = noise(1000, "uint16")
    tokens.tofile(path)
    window = {"shape": 8, "stride": 5, "length": 9, "widen": torch.int64}
    fields = Field(path, "uint16", **window), Field(path, "U16", start=1, **window)
    inputs, targets = next(iter(Loader(fields, 10**9, **place.options)))
    windows = np.lib.stride_tricks.sliding_window_view(tokens, 9)[::5].astype("int64")
    same(place.get(inputs), windows[:, :-1])
    same(place.get(targets), windows[:, 1:])


def test_a_npy_file_keeps_its_rows_whether_or_not_its_type_is_repeated(shards):
    same(next(iter(Loader(Field(shards, "float32"), 2, framework="np"))), IMAGES[:2])
    flat = Loader(Field(shards, shape=(5,)), 6, framework="np")
    same(next(iter(flat)), IMAGES[:2].reshape(6, 5))


def test_an_order_of_the_callers_is_followed_and_the_remainder_is_as_asked(numbers):
    order = np.array([7, 7, 102, 0, 5])
    assert epoch_of(Loader(numbers, 2, order=order)) == [[7, 7], [102, 0], [5]]
    assert epoch_of(Loader(numbers, 2, order=order, drop_last=True)) == [[7, 7], [102, 0]]
    assert epoch_of(Loader(numbers, 6, order=order, pad=True)) == [[7, 7, 102, 0, 5, 7]]


def test_a_tuple_has_fields_where_a_list_has_shards(shards, numbers):
    images, indices = next(iter(Loader((shards, numbers), 103, shuffle=True, framework="np")))
    same(images, IMAGES[indices])
    assert len(Loader((numbers, numbers))) == 103
    assert len(Loader([numbers, numbers])) == 206


def test_ranks_that_may_not_drop_are_padded_and_can_tell(numbers):
    seen = []
    for rank in range(2):
        loader = Loader(numbers, 10, drop_last=False, rank=rank, world=2)
        for batch in loader:
            seen += batch[: len(batch) - loader.padding].tolist()
    assert sorted(seen) == list(range(103))


def test_a_batch_is_not_lost_to_an_exception(numbers, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    loader = Loader(numbers, 50)
    iterator = iter(loader)
    next(iterator)
    state = loader.state_dict()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loader, "_form", interrupt)
        next(iterator)
    assert loader.state_dict() == state
    assert sum(epoch_of(iterator), []) == list(range(50, 103))


def test_an_iterator_that_is_never_used_leaves_a_restored_position_alone(numbers):
    stopped, resumed = Loader(numbers, 100), Loader(numbers, 100)
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    iter(resumed)
    iter(resumed)
    resumed.set_epoch(0)
    assert epoch_of(resumed) == [[100, 101, 102]]


def test_each_iteration_is_the_next_epoch_unless_one_is_set(numbers):
    loader = Loader(numbers, 10, shuffle=True, seed=5)
    epochs = [epoch_of(loader) for _ in range(3)]
    assert epochs[0] != epochs[1] != epochs[2]
    assert loader.epoch == 3
    for epoch in 1, 1, 2, 0:
        loader.set_epoch(epoch)
        assert epoch_of(loader) == epochs[epoch]
    broken_off = iter(loader)
    assert next(broken_off).tolist() == epochs[1][0]
    assert epoch_of(loader) == epochs[2]
    with pytest.raises(RuntimeError, match="during this iteration"):
        next(broken_off)
    loader.set_epoch(1)
    next(iter(loader))
    loader.set_epoch(1)
    assert epoch_of(loader) == epochs[1]
    assert epoch_of(Loader(numbers, 10, shuffle=True, seed=6)) != epochs[0]


@pytest.mark.parametrize("taken", [0, 4, 11, 15, 22])
@pytest.mark.parametrize("loop", ["plain", "from the loader's epoch", "from a saved epoch"])
def test_every_kind_of_loop_resumes_with_just_the_batches_that_are_left(numbers, taken, loop):
    def batches(loader, first):
        for epoch in range(first, 3):
            if loop != "plain":
                loader.set_epoch(epoch)
            for batch in loader:
                yield epoch, batch.tolist()

    stopped, resumed, whole = (Loader(numbers, 10, shuffle=True) for _ in range(3))
    before = list(itertools.islice(batches(stopped, 0), taken))
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    first = before[-1][0] if before and loop == "from a saved epoch" else resumed.epoch
    assert before + list(batches(resumed, first)) == list(batches(whole, 0))


@pytest.mark.parametrize(("taken", "saved_epoch"), [(0, None), (4, 2), (11, 2), (11, 1)])
def test_the_sampler_sets_the_epoch_of_an_iterator_that_has_given_no_batch(
    numbers, taken, saved_epoch
):
    """Lightning resumes so: it loads any state, makes the iterator, and then sets the epoch."""
    stopped, resumed, whole = (Loader(numbers, 10, shuffle=True) for _ in range(3))
    epochs = [epoch_of(whole) for _ in range(4)]
    if saved_epoch is not None:
        stopped.set_epoch(saved_epoch)
        list(itertools.islice(stopped, taken))
        resumed.load_state_dict(stopped.state_dict())
    iter(resumed)
    iterator = iter(resumed)
    resumed.sampler.set_epoch(2)
    assert epoch_of(iterator) == epochs[2][taken if saved_epoch == 2 else 0 :]
    resumed.sampler.set_epoch(3)
    iterator = iter(resumed)
    assert next(iterator).tolist() == epochs[3][0]
    resumed.sampler.set_epoch(0)
    with pytest.raises(RuntimeError, match="during this iteration"):
        next(iterator)


def test_a_state_resumes_with_other_ranks(numbers):
    alone = Loader(numbers, 8, shuffle=True)
    order = sum(epoch_of(alone), [])
    alone.set_epoch(0)
    next(iter(alone))
    second = Loader(numbers, 3, shuffle=True, rank=1, world=2)
    second.load_state_dict(alone.state_dict())
    full = [order[first : first + 3] for first in range(11, 98, 6)]
    assert epoch_of(second) == [*full, order[101:]]


def test_a_state_that_was_stored_by_the_first_release_still_loads(numbers):
    loader = Loader(numbers, 4, shuffle=True, seed=7)
    position = (
        "50534c4f41444552010000000100000007000000000000000200000000000000"
        "0800000000000000670000000000000067000000000000000100000000000000"
        "719641b206f38fe4000000000000000000000000000000000000000000000000"
        "0000000000000000000000000000000000000000000000000f5b4aaf27820823"
    )
    loader.load_state_dict({"position": position})
    assert (loader.epoch, next(iter(loader)).tolist()) == (2, [47, 78, 74, 19])


def test_a_state_of_the_first_release_goes_on_as_it_did_and_gains_the_tail(tmp_path):
    """The state and the full batches are those of release 1.0, which dropped record 98."""
    np.save(tmp_path / "a.npy", np.arange(40))
    np.save(tmp_path / "b.npy", np.arange(40, 103))
    position = (
        "50534c4f41444552010000000100000007000000000000000200000000000000"
        "3c00000000000000670000000000000067000000000000000200000000000000"
        "b1be125e5ca31f29000000000000000000000000000000000000000000000000"
        "00000000000000000000000000000000000000000000000016c9bae01a02e499"
    )
    full = [[62, 72, 97, 49, 81, 12, 41, 34, 58, 84], [45, 76, 1, 30, 87, 4, 95, 91, 89, 37]]
    for drop_last, tail in (True, []), (None, [[98]]):
        options = {"shuffle": True, "seed": 7, "rank": 1, "world": 2, "drop_last": drop_last}
        loader = Loader(sorted(tmp_path.iterdir()), 10, **options)
        loader.load_state_dict({"position": position})
        assert (loader.epoch, epoch_of(loader)) == (2, full + tail)


def test_ranks_come_from_torchrun_or_the_process_group_unless_they_are_given(
    numbers, path, monkeypatch
):
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert epoch_of(Loader(numbers, 17)) == [
        list(range(34, 51)),
        list(range(69, 77)),
        list(range(95, 103)),
    ]
    assert len(Loader(numbers, 17, rank=0, world=1)) == 7
    torch.distributed.init_process_group("gloo", f"file://{path}", rank=0, world_size=1)
    try:
        assert len(Loader(numbers, 17)) == 7
    finally:
        torch.distributed.destroy_process_group()


def test_training_has_the_losses_of_plain_indexing_also_across_a_stop(tmp_path):
    device = "cuda" if HAS_GPU else "cpu"
    inputs, targets = torch.randn(2000, 64), torch.randint(10, (2000,))
    paths = {"x": tmp_path / "x.npy", "y": tmp_path / "y.npy"}
    np.save(paths["x"], inputs.numpy())
    np.save(paths["y"], targets.numpy())
    order = []

    def new_model(seed):
        torch.manual_seed(seed)
        layers = torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10)
        return torch.nn.Sequential(*layers).to(device)

    def train(model, batches):
        losses = []
        for x, y in batches:
            loss = torch.nn.functional.cross_entropy(model(x), y)
            gradients = torch.autograd.grad(loss, model.parameters())
            for parameter, gradient in zip(model.parameters(), gradients, strict=True):
                parameter.data -= 0.1 * gradient
            losses.append(loss.detach())
        return torch.stack(losses).tolist()

    def fed_by(loader):
        while loader.epoch < 3:
            for batch in loader:
                order.append(loader.indices)
                yield batch["x"], batch["y"]

    model, loader = new_model(1), Loader(paths, 64, shuffle=True, device=device)
    losses = train(model, itertools.islice(fed_by(loader), 45))
    pinstage.save_file(model.state_dict(), tmp_path / "checkpoint", loader.state_dict())

    model, loader = new_model(2), Loader(paths, 64, shuffle=True, device=device)
    model.load_state_dict(pinstage.load_file(tmp_path / "checkpoint", device))
    loader.load_state_dict(pinstage.safe_open(tmp_path / "checkpoint").metadata())
    losses += train(model, fed_by(loader))

    assert order == [
        loader.indices for loader in [Loader(paths, 64, shuffle=True)] * 3 for _ in loader
    ]
    plain = ((inputs[indices].to(device), targets[indices].to(device)) for indices in order)
    assert losses == train(new_model(1), plain)


@pytest.mark.parametrize(
    ("make", "kind", "cause"),
    [
        (lambda npy, raw: Loader(raw), TypeError, "as a .npy file.*dtype"),
        (lambda npy, raw: Loader(Field(raw, "int32", 2)), ValueError, "12 bytes"),
        (lambda npy, raw: Loader(Field(raw, "real")), TypeError, "'real'"),
        (lambda npy, raw: Loader(Field(npy, "int32")), TypeError, "int64, not int32"),
        (lambda npy, raw: Loader(Field(raw, "int8", widen="uint16")), TypeError, "widen"),
        (lambda npy, raw: Loader(Field(raw, "uint8", widen="float32")), TypeError, "widen"),
        (lambda npy, raw: Loader(Field(raw, "uint8", stride=2)), ValueError, "shape"),
        (lambda npy, raw: Loader(Field(raw, "uint8", (2, 0))), ValueError, "empty"),
        (lambda npy, raw: Loader(Field(raw, "uint8", header_bytes=[1, 2])), ValueError, "each"),
        (lambda npy, raw: Loader((npy, Field(raw, "uint8"))), ValueError, "103"),
        (lambda npy, raw: Loader([]), ValueError, "path"),
        (lambda npy, raw: Loader([npy, f"{npy}.gone"]), FileNotFoundError, "gone"),
        (lambda npy, raw: Loader(npy, 0), ValueError, "batch_size"),
        (lambda npy, raw: Loader(npy, rank=2, world=2), ValueError, "rank 2"),
        (lambda npy, raw: Loader(npy, rank=1), ValueError, "both"),
        (lambda npy, raw: Loader(npy, order=[-1]), ValueError, "negative"),
        (lambda npy, raw: Loader(npy, order=[103]), ValueError, "103"),
        (lambda npy, raw: Loader(npy, order=np.ones(103, bool)), TypeError, "mask"),
        (lambda npy, raw: Loader(npy, 104, drop_last=True), ValueError, "no step of 104.*pad=True"),
        (
            lambda npy, raw: Loader(npy, rank=0, world=2),
            ValueError,
            "drop_last=True or padding with pad=True$",
        ),
        (lambda npy, raw: Loader(npy, drop_last=True, pad=True), ValueError, "drop_last and pad"),
        (lambda npy, raw: Loader(npy, group=object()), ValueError, "initialised"),
        (lambda npy, raw: Loader(npy, rank=0, world=1, group=object()), ValueError, "either"),
        (lambda npy, raw: Loader(npy, growing=True, immutable=True), ValueError, "choose one"),
        (lambda npy, raw: pickle.dumps(Loader(npy)), TypeError, "state_dict"),
        (lambda npy, raw: Loader(npy, order=[]), ValueError, "empty"),
        (lambda npy, raw: Loader(npy, route="fast"), ValueError, "route"),
        (lambda npy, raw: Loader(npy).load_state_dict({}), ValueError, "state_dict"),
        (
            lambda npy, raw: Loader(npy).load_state_dict({"position": "00"}),
            ValueError,
            "state_dict",
        ),
    ],
)
def test_bad_input_is_refused_with_the_cause(numbers, path, make, kind, cause):
    path.write_bytes(bytes(12))
    with pytest.raises(kind, match=cause):
        make(numbers, path)


def test_a_state_of_other_data_is_refused(numbers, shards):
    with pytest.raises(ValueError, match="numbers.npy"):
        Loader(numbers).load_state_dict(Loader(shards).state_dict())


def test_a_state_follows_files_that_move_but_not_files_that_change_places(tmp_path):
    paths = [tmp_path / f"{number}.npy" for number in range(60)]
    for number, path in enumerate(paths):
        np.save(path, np.arange(5 * number, 5 * number + 5))
    with Loader(paths, 100) as loader:
        next(iter(loader))
        state = loader.state_dict()
    moved = [path.rename(path.with_suffix(".moved")) for path in paths]
    loader = Loader(moved, 200)
    loader.load_state_dict(state)
    assert epoch_of(loader) == [list(range(100, 300))]
    moved[1], moved[2] = moved[2], moved[1]
    with pytest.raises(ValueError, match="another data set"):
        Loader(moved).load_state_dict(state)


def test_a_closed_loader_says_so_whatever_is_asked(numbers):
    loader = Loader(numbers)
    iterator = iter(loader)
    loader.close()
    loader.close()
    for use in lambda: next(iterator), loader.__iter__, loader.__len__, loader.state_dict:
        with pytest.raises(ValueError, match="closed"):
            use()
