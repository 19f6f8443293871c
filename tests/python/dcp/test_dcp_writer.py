# SPDX-License-Identifier: MIT
"""The writer and the stager, held against the stock reader."""

import gc
import inspect
import io
import os
import pickle
import re
import resource
import threading
import zipfile
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from dcp_states import (
    DEVICES,
    assert_same,
    contents_of,
    fails_with,
    load,
    make_state,
    one_process,
    random_tensor,
    save,
    shards_in,
)

import pinstage
from pinstage._dcp import archive, writer
from pinstage.dcp import Reader, Stager, Writer
from support import HAS_GPU

pytestmark = one_process
PAGE = Path(__file__).parents[3] / "man/man7/pinstage-dcp.7"


def assert_holds(path, seed):
    for reader in dcp.FileSystemReader, Reader:
        assert_same(load(make_state(99), path, reader), make_state(seed))


@pytest.mark.parametrize("device", DEVICES)
def test_both_readers_open_what_the_writer_wrote(tmp_path, device):
    save(make_state(1, device), tmp_path / "new/folder")
    assert_holds(tmp_path / "new/folder", 1)


def test_a_relative_path_stays_where_it_was_when_the_writer_was_made(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    made = Writer("checkpoint")
    monkeypatch.chdir("elsewhere")
    dcp.save(make_state(1), storage_writer=made)
    assert_holds(tmp_path / "checkpoint", 1)


@pytest.mark.parametrize("device", DEVICES)
def test_a_state_that_is_large_enough_for_direct_writes(path, device):
    sizes = [1 << 22, 5, (1 << 22) + 1, 1 << 16, 3 << 22]
    state = {str(size): torch.randint(1 << 30, (size,), device=device) for size in sizes}
    save(state, path)
    for reader in dcp.FileSystemReader, Reader:
        target = {name: torch.zeros_like(tensor) for name, tensor in state.items()}
        assert_same(load(target, path, reader), state)


def test_an_archive_of_more_than_4_gib_is_valid(path):
    size = (4 << 30) + 8
    head, tail = archive.envelope_of(torch.empty(size, dtype=torch.uint8, device="meta"), 0)
    with open(path, "wb") as file:
        file.write(head)
        file.seek(size - 3, io.SEEK_CUR)
        file.write(b"end" + tail)
    with zipfile.ZipFile(path) as opened:
        assert opened.getinfo("archive/data/0").file_size == size
    assert bytes(torch.load(path, mmap=True)[-3:].tolist()) == b"end"


def test_unusual_tensors_keep_their_values(path):
    state = {
        "conj": torch.randn(3, dtype=torch.cfloat).conj(),
        "expanded": random_tensor(3).expand(4, 3),
        "parameter": torch.nn.Parameter(random_tensor(5)),
        "pairs": torch.arange(6, dtype=torch.uint8).view(torch.float4_e2m1fn_x2),
    }
    save(state, path)
    for reader in dcp.FileSystemReader, Reader:
        target = {name: torch.empty(each.shape, dtype=each.dtype) for name, each in state.items()}
        assert_same(load(target, path, reader), state)


@pytest.mark.filterwarnings("ignore:Validating sparse")
def test_a_sparse_tensor_is_staged_saved_and_loaded_by_pytorch(path):
    save(Stager().stage({"sparse": torch.eye(3).to_sparse()}), path)
    loaded = load({"sparse": torch.zeros(3, 3).to_sparse()}, path)
    assert_same(loaded["sparse"].to_dense(), torch.eye(3))


def test_a_planner_may_reuse_its_buffer_and_copies_are_bounded(path, monkeypatch):
    class Negating(dcp.DefaultSavePlanner):
        buffer = torch.zeros(1000)

        def resolve_data(self, item):
            return torch.neg(super().resolve_data(item), out=self.buffer)

    monkeypatch.setattr(writer, "_MOST_COPIED_BYTES", 8000)
    state = {name: random_tensor(1000) for name in "abcde"}
    save(state, path, planner=Negating())
    assert len(shards_in(path)) == 3
    loaded = load({name: torch.zeros(1000) for name in state}, path, dcp.FileSystemReader)
    assert_same(loaded, {name: -tensor for name, tensor in state.items()})


@pytest.mark.parametrize("first", [Writer, dcp.FileSystemWriter])
def test_a_save_replaces_a_checkpoint_and_leaves_other_files(path, first):
    save(make_state(1), path, first)
    (path / "config.json").write_text("{}")
    save(make_state(2), path)
    assert_holds(path, 2)
    assert set(os.listdir(path)) == {".metadata", "config.json", shards_in(path)[0].name}


@pytest.mark.parametrize("name", ["notes.txt", ".metadata"])
def test_a_folder_that_holds_something_else_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with fails_with(FileExistsError, tmp_path, name):
        save(make_state(), tmp_path)
    with fails_with(FileExistsError, name):
        save(make_state(), tmp_path / name)
    assert contents_of(tmp_path) == {name: b"mine"}


def test_a_save_that_runs_out_of_room_leaves_the_old_checkpoint(path):
    save(make_state(1), path)
    before, limits = contents_of(path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with fails_with(OSError, path):
            save(make_state(2), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents_of(path) == before


class NeverFinishes(Writer):
    def finish(self, metadata, results):
        raise InterruptedError("stopped")


@pytest.mark.parametrize("first", [Writer, dcp.FileSystemWriter])
def test_the_shards_of_dead_saves_do_not_pile_up(path, first):
    save(make_state(1), path, first)
    for _ in range(3):
        with fails_with(InterruptedError):
            save(make_state(2), path, NeverFinishes)
        assert len(shards_in(path)) == 2
    assert_holds(path, 1)


def test_a_save_that_another_has_overtaken_commits_nothing(path):
    class Overtaken(Writer):
        def finish(self, metadata, results):
            save(make_state(2), path)
            super().finish(metadata, results)

    with fails_with(FileNotFoundError, "one save at a time"):
        save(make_state(1), path, Overtaken)
    assert_holds(path, 2)


def test_a_save_without_collectives_is_refused(path):
    with pytest.raises(ValueError, match="use_collectives=True"):
        dcp.save(make_state(), storage_writer=Writer(path), use_collectives=False)
    assert not path.exists()


def held_back(kind, path):
    """Gives a writer that waits for the event before it looks at a tensor."""
    event = threading.Event()

    class HeldBack(kind):
        def write_data(self, plan, planner):
            assert event.wait(60)
            return super().write_data(plan, planner)

    return HeldBack(path), event


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [Writer, dcp.FileSystemWriter])
@pytest.mark.parametrize("budget", [None, 4096])
def test_saves_that_overlap_each_hold_their_own_moment(tmp_path, device, kind, budget):
    stager, saves = Stager(budget), []
    for seed in 1, 2:
        state, (storage, event) = make_state(seed, device), held_back(kind, tmp_path / str(seed))
        saves.append((dcp.async_save(state, storage_writer=storage, async_stager=stager), event))
        state["model"]["large"].zero_()
        state["typed"].clear()
    stager.close()
    for seed, (future, event) in enumerate(saves, 1):
        event.set()
        future.result()
        assert_holds(tmp_path / str(seed), seed)


@pytest.mark.parametrize("device", DEVICES)
def test_later_saves_use_the_same_memory_without_the_cycle_collector(path, device, request):
    class Watching(Writer):
        def write_data(self, plan, planner):
            large = planner.state_dict["model.large"]
            seen.add((large.data_ptr(), device == "cpu" or large.is_pinned()))
            return super().write_data(plan, planner)

    gc.disable()
    request.addfinalizer(gc.enable)
    stager, seen = Stager(), set()
    for seed in range(3):
        state, others = make_state(seed, device), set(threading.enumerate())
        future = dcp.async_save(state, storage_writer=Watching(path), async_stager=stager)
        future.result()
        for thread in set(threading.enumerate()) - others:
            thread.join()
        assert_holds(path, seed)
    assert [is_pinned for _, is_pinned in seen] == [True]


@pytest.mark.parametrize("device", DEVICES)
def test_the_stager_keeps_ties_signs_and_tensors_within_objects(device):
    weight, turned = random_tensor(9, device=device), torch.randn(3, dtype=torch.cfloat)
    state = {"a": weight, "b": weight.detach(), "pair": (weight[1:], turned.to(device).conj())}
    staged = Stager().stage(state)
    assert_same(staged, state)
    assert staged["a"].is_cpu and staged["a"].data_ptr() == staged["b"].data_ptr()
    weight.zero_()
    assert staged["pair"][0].all()


def test_a_staged_state_can_be_sent_to_another_process():
    staged = Stager().stage(make_state(1))
    assert_same(pickle.loads(ForkingPickler.dumps(staged)), make_state(1))


def test_the_page_has_each_class_and_its_examples_run(tmp_path, monkeypatch):
    page = PAGE.read_text()
    for name in pinstage.dcp.__all__:
        parameters = inspect.signature(getattr(pinstage.dcp, name)).parameters.values()
        bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        assert f"{name}{inspect.Signature(bare)}" in page
    monkeypatch.chdir(tmp_path)
    model, steps = torch.nn.Linear(3, 2, device="cuda" if HAS_GPU else "cpu"), []
    names = {"model": model, "train": lambda: steps.append(model.bias.data.add_(1).clone())}
    for example in re.findall(r"\.Bd .*?\n(.*?)\.Ed", page[page.index(".Sh DESCRIPTION") :], re.S):
        exec(example, names)
    assert_same(load({"model": {"bias": torch.zeros(2)}}, "step-9")["model"]["bias"], steps[9])
