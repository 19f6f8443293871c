# SPDX-License-Identifier: MIT
"""The reader, on what the stock writer has written."""

import io
import itertools
import os
import pickle

import pytest
import torch
import torch.distributed.checkpoint as dcp
from dcp_states import (
    DEVICES,
    assert_same,
    fails_with,
    load,
    make_state,
    one_process,
    random_tensor,
    save,
    shards_in,
)
from torch.distributed.checkpoint._extension import ExtensionRegistry, StreamTransformExtension
from torch.distributed.checkpoint.filesystem import SerializationFormat

import pinstage
from pinstage import _core
from pinstage.dcp import Reader

pytestmark = one_process
SAFETENSORS = {"serialization_format": SerializationFormat.SAFETENSORS}


def save_stock(state, path, **options):
    save(state, path, dcp.FileSystemWriter, **options)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", [{}, {"thread_count": 3}, {"single_file_per_rank": False}])
def test_a_stock_checkpoint_loads(path, device, options):
    save_stock(make_state(1, device), path, **options)
    assert_same(load(make_state(2, device), path), make_state(1))


@pytest.mark.parametrize("device", DEVICES)
def test_the_safetensors_form_loads(path, device):
    state = {"b": random_tensor((5, 3)), "step": 3, "a": random_tensor(9, torch.bfloat16)}
    save_stock(state, path, **SAFETENSORS)
    target = {"b": torch.zeros(5, 3, device=device), "step": 0, "a": state["a"].to(device) * 0}
    assert_same(load(target, path), state)


@pytest.mark.parametrize("device", DEVICES)
def test_many_items_all_go_through_the_library(path, device):
    state = {f"t{number}": random_tensor((number % 7 + 1, 33)) for number in range(150)}
    save_stock(state, path)
    before = _core.count_read_bytes()
    target = {name: torch.zeros_like(tensor, device=device) for name, tensor in state.items()}
    assert_same(load(target, path), state)
    assert _core.count_read_bytes() - before == sum(tensor.nbytes for tensor in state.values())


@pytest.mark.parametrize("device", DEVICES)
def test_any_layout_loads_into_any_other_and_nothing_around_it_changes(path, device):
    values, orders = random_tensor((3, 4, 5)), list(itertools.permutations(range(3)))

    def in_order(tensor, order):
        return tensor.permute(order).contiguous().permute([order.index(axis) for axis in range(3)])

    state, target, wholes = {}, {}, []
    for number, (stored, wanted, step) in enumerate(itertools.product(orders, orders, (1, 2))):
        wholes.append(in_order(torch.zeros(4, 6, 5 * step + 1, device=device), wanted))
        state[str(number)] = in_order(values, stored)
        target[str(number)] = wholes[-1][1:, 1:5, 1::step]
    save_stock(state, path)
    assert_same(load(target, path), state)
    assert {int(whole.count_nonzero()) for whole in wholes} == {values.numel()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_a_changed_type_converts_as_in_the_stock_reader(path, device):
    names = "float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "int64", "bool", "cfloat"
    types = [getattr(torch, name) for name in names]
    pairs = list(itertools.product(types, types))
    save_stock({str(pair): random_tensor(500, pair[0]) for pair in pairs}, path)
    ours, theirs = (
        load(
            {str(pair): torch.empty(500, dtype=pair[1], device=device) for pair in pairs}, path, by
        )
        for by in (Reader, dcp.FileSystemReader)
    )
    assert_same(ours, theirs)


def test_tied_targets_get_one_whole_tensor(path):
    save_stock({"head": torch.ones(1 << 21), "embedding": torch.full((1 << 21,), 2.0)}, path)
    tied = torch.zeros(1 << 21)
    load({"embedding": tied, "head": tied.detach()}, path)
    assert tied.unique().tolist() == [1]


def test_what_only_pytorch_can_rebuild_loads_among_the_rest(path):
    state = {"a": random_tensor(4), "conj": torch.randn(3, dtype=torch.cfloat).conj()}
    state |= {"b": random_tensor(5), "into_conj": torch.randn(3, dtype=torch.cfloat)}
    save_stock(state, path)
    target = {name: torch.zeros(tensor.shape, dtype=tensor.dtype) for name, tensor in state.items()}
    assert_same(load(target | {"into_conj": target["into_conj"].conj()}, path), state)


class Inverted(StreamTransformExtension):
    TABLE = bytes(range(255, -1, -1))

    @staticmethod
    def registry_name():
        return "stream.inverted"

    @staticmethod
    def from_descriptor(version):
        return Inverted()

    def get_descriptor(self):
        return "stream.inverted/1"

    def transform_to(self, output):
        class Stream(io.RawIOBase):
            def write(self, data):
                return output.write(bytes(data).translate(Inverted.TABLE))

        return Stream()

    def transform_from(self, input):
        return io.BytesIO(input.read().translate(self.TABLE))


def test_items_that_an_extension_has_encoded_load(path):
    save_stock(make_state(1), path, _extensions=[Inverted()])
    reader, state = Reader(path), make_state(2)
    reader.transforms.extension_registry = ExtensionRegistry()
    reader.transforms.extension_registry.register(Inverted)
    dcp.load(state, storage_reader=reader)
    assert_same(state, make_state(1))


def test_a_planner_that_lends_one_buffer_gets_a_commit_for_each_item(path):
    class Doubling(dcp.DefaultLoadPlanner):
        buffer = torch.zeros(4)

        def resolve_tensor(self, item):
            return self.buffer

        def commit_tensor(self, item, tensor):
            self.state_dict[item.dest_index.fqn].copy_(2 * tensor)

    state = {name: random_tensor(4) for name in "abc"}
    save_stock(state, path)
    loaded = load({name: torch.zeros(4) for name in state}, path, planner=Doubling())
    assert_same(loaded, {name: 2 * tensor for name, tensor in state.items()})


def test_a_checkpoint_that_was_saved_without_collectives_loads(path):
    dcp.save(make_state(1), storage_writer=dcp.FileSystemWriter(path), use_collectives=False)
    assert_same(load(make_state(2), path), make_state(1))


@pytest.mark.parametrize("options", [{}, SAFETENSORS])
def test_a_cut_or_missing_shard_is_named_before_anything_is_filled(path, options):
    save_stock({name: torch.ones(99) for name in "ab"}, path, thread_count=2, **options)
    target, shard = {name: torch.zeros(99) for name in "ab"}, shards_in(path)[1]
    os.truncate(shard, shard.stat().st_size - 1)
    with fails_with(EOFError, shard):
        load(target, path)
    shard.unlink()
    with fails_with(FileNotFoundError, shard, "is missing"):
        load(target, path)
    assert not any(tensor.any() for tensor in target.values())


def test_a_damaged_item_is_named(path):
    save_stock({"good": torch.ones(3), "bad": torch.ones(3)}, path)
    (shard,) = shards_in(path)
    shard.write_bytes(shard.read_bytes()[:-200] + bytes(200))
    with fails_with((ValueError, EOFError), shard):
        load({"good": torch.zeros(3), "bad": torch.zeros(3)}, path)


def test_missing_or_cut_metadata_is_named(path):
    with fails_with(FileNotFoundError, path / ".metadata"):
        load({}, path)
    save_stock(make_state(), path)
    os.truncate(path / ".metadata", 300)
    with fails_with(ValueError, path / ".metadata", "is damaged"):
        load({}, path)


def change_metadata(path, change):
    metadata = dcp.FileSystemReader(path).read_metadata()
    change(metadata)
    (path / ".metadata").write_bytes(pickle.dumps(metadata))


def test_metadata_that_does_not_suit_the_shards_is_refused(path):
    def swap_places(metadata):
        places = metadata.storage_data
        places.update(zip(places, list(places.values())[::-1], strict=True))

    def leave_the_folder(metadata):
        next(iter(metadata.storage_data.values())).relative_path = "../file/__0_0.distcp"

    state = {"long": torch.ones(9), "short": torch.ones(3)}
    save_stock(state, path)
    change_metadata(path, swap_places)
    with fails_with(ValueError, "'long'", "has the shape (3,)"):
        load(state, path)
    change_metadata(path, leave_the_folder)
    with fails_with(ValueError, "outside that folder"):
        load(state, path)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


class Progress:
    epoch = 0


@pytest.mark.parametrize("where", ["metadata", "item"])
def test_a_pickle_runs_nothing_unless_it_is_trusted(path, tmp_path, where):
    trace = tmp_path / "trace"
    save_stock({"x": MakesFolder(trace) if where == "item" else 1}, path)
    if where == "metadata":
        change_metadata(path, lambda metadata: setattr(metadata, "extra", MakesFolder(trace)))
    with fails_with(ValueError, path, "weights_only=False"):
        load({"x": None}, path)
    assert not trace.exists()
    load({"x": None}, path, weights_only=False)
    assert trace.exists()


def test_plain_data_and_classes_that_are_declared_safe_load(path):
    progress = Progress()
    progress.epoch = 5
    plain = {"stream": io.BytesIO(b"abc"), "set": {1, frozenset([2])}, "range": range(3)}
    save_stock({**plain, "progress": progress}, path)
    change_metadata(path, lambda metadata: setattr(metadata, "extra", progress))
    with torch.serialization.safe_globals([Progress, range]):
        loaded = load(dict.fromkeys([*plain, "progress"]), path)
        assert range in torch.serialization.get_safe_globals()
    assert (loaded["progress"].epoch, loaded["stream"].getvalue()) == (5, b"abc")
    assert (loaded["set"], loaded["range"]) == (plain["set"], plain["range"])


def test_an_unknown_kind_of_url_is_refused():
    for kind in pinstage.dcp.Reader, pinstage.dcp.Writer:
        with pytest.raises(ValueError, match="neither a folder nor s3://"):
            kind("memory://checkpoint")
