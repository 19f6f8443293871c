# SPDX-License-Identifier: MIT
"""What a state can hold, and how it comes back."""

import collections
import inspect
import json
import math
import random
import re

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch
from states import listing, same_state
from torch import nn, optim

import pinstage
from support import HAS_GPU, needs_gpu, noise

DEVICE = "cuda" if HAS_GPU else "cpu"


def round_trip(state, path, **options):
    pinstage.save_state(state, path, **options)
    loaded = pinstage.load_state(path)
    same_state(loaded, state)
    return loaded


def test_plain_values_keep_their_types_and_the_manifest_is_strict_json(path):
    numbers = [0, True, 1.0, -0.0, 1e300, 5e-324, 2**53 + 1, -(7**9000), complex(math.inf, -0.0)]
    texts = ["", "\0é\n\U0001f600", "\ud83d\ude00", b"", bytes(range(256)), "type"]
    state = {
        "numbers": [*numbers, math.inf, -math.inf, math.nan, -math.nan],
        "texts": (*texts, None, (), [], {}, ((),)),
        1: {"1": "text", 1: "number", 2**70: [], "type": "tensor", None: 0, 0.5: 1},
        "kinds": [collections.OrderedDict(b=1, a=2), collections.Counter([3, 3]), torch.Size([2])],
        "numpy": [np.float32(0.1), np.float64(2), np.int64(-1), np.bool_(True), np.str_("ab")],
    }
    round_trip(state, path)
    json.loads((path / "state.json").read_text(), parse_constant=pytest.fail)
    for alone in None, 7, "text", torch.ones(2), np.arange(3):
        round_trip(alone, path)


@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_tensors_of_every_type_and_layout(path):
    names = "bool uint8 int16 uint32 int64 float16 bfloat16 float64 float8_e4m3fn complex64"
    matrix = torch.randn(6, 8, device=DEVICE)
    state = {name: matrix.abs().to(getattr(torch, name)) for name in names.split()}
    state |= {
        "wide": torch.randn(3, 2, dtype=torch.complex128, device=DEVICE),
        "wide scalar": torch.tensor(1j, dtype=torch.complex128),
        "empty": [torch.empty(0, 3), torch.empty(0, dtype=torch.complex128), torch.empty(0)],
        "scalar": torch.tensor(3.0),
        "conjugated": torch.randn(4, dtype=torch.complex64).conj(),
        "stepped": matrix.clone()[1::2, 2:5],
        "expanded": torch.arange(3.0).expand(4, 3),
        "last": torch.randn(2, 3, 4, 5, device=DEVICE).to(memory_format=torch.channels_last),
        "parameters": [nn.Parameter(matrix.clone()), nn.Parameter(matrix.clone(), False)],
        "variable": matrix.clone().requires_grad_(),
        "sparse": [matrix.relu().to_sparse(), torch.sparse_coo_tensor([[1, 1]], [2, 3], [4])],
    }
    with torch.inference_mode():
        state["inference"] = torch.ones(2)
    assert round_trip(state, path, max_shard_bytes=300)["last"].stride() == state["last"].stride()


def test_numpy_arrays_of_every_type_and_layout(path):
    values = noise((4, 6), "uint8")
    kinds = "?", "i1", "u8", "f2", "c16", ">i4", "g", "U3", "S2", "M8[ms]", ml_dtypes.bfloat16
    record = np.dtype([("a", "u1"), ("b", ">f4", (2,))])
    state = [values.astype(kind) for kind in kinds if kind != "g"] + [
        np.frombuffer(noise(32, "uint8"), "g"),
        np.frombuffer(noise(27, "uint8"), record),
        np.asfortranarray(values),
        values.copy()[::-1, ::2],
        np.broadcast_to(np.arange(3), (2, 3)),
        np.array(1.5),
        np.empty((0, 2), "c16"),
    ]
    loaded = round_trip(state, path)
    assert loaded[12].flags.f_contiguous and all(array.flags.writeable for array in loaded)


@pytest.mark.parametrize("make", [torch.arange, np.arange], ids=["torch", "numpy"])
def test_shared_memory_is_stored_once_and_comes_back_shared(path, make):
    flat, other = make(240_000), make(12)
    matrix = flat.reshape(400, 600)
    state = {
        "view": matrix[1:, 2:4],
        "flat": flat,
        "again": flat[:],
        "transposed": matrix.T,
        "left": other[:8],
        "right": other[4:],
    }
    loaded = round_trip(state, path)
    assert sum(len(data) for data in listing(path).values()) < 1.01 * flat.nbytes
    for each in state, loaded:
        each["flat"][602] = -1
        each["left"][5] = -2
    same_state(loaded, state)


def test_other_tools_open_the_shards_and_names_that_would_collide_are_kept_apart(path):
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    round_trip(model.state_dict(), path)
    (shard,) = path.glob("*.safetensors")
    model.load_state_dict(safetensors.torch.load_file(shard))

    keys = 1, "1", "1#2", "a/b", "__metadata__", "\0", "\\x00", "\udc80", ""
    state = {key: torch.full([9], at) for at, key in enumerate(keys)} | {"a": {"b": torch.ones(1)}}
    round_trip(state, path, max_shard_bytes=150)
    shards = [safetensors.torch.load_file(shard) for shard in path.glob("*.safetensors")]
    assert sorted(map(len, shards)) == [2, 2, 2, 2, 2]
    assert len(pinstage.load_file(path)) == 10


@pytest.mark.parametrize("limit", [None, 1])
def test_a_packed_checkpoint_is_smaller_and_replaces_a_plain_one(path, limit):
    weight = torch.randn(500, 600, device=DEVICE).bfloat16()
    state = {"weight": weight, "tied": weight[1], "other": weight.clone().T, "step": np.arange(3)}
    state["empty"] = torch.empty(0)
    sizes = []
    for pack in False, True:
        pinstage.save_state_async(state, path, pack=pack, max_shard_bytes=limit).wait()
        sizes.append(sum(map(len, listing(path).values())))
    assert sizes[1] < 0.8 * sizes[0] and not list(path.glob("*.safetensors"))
    same_state(pinstage.load_state(path), state)
    same_state(pinstage.load_state(path, into={"weight": torch.zeros_like(weight)}), state)
    round_trip(state, path, pack=True)


def make_training(kind):
    torch.manual_seed(0)
    sparse = kind in (optim.SparseAdam, optim.SGD)
    model = nn.Embedding(5, 4, sparse=sparse, device=DEVICE)
    optimizer = kind(model.parameters(), **{"momentum": 0.9} if kind is optim.SGD else {})

    def find_loss():
        optimizer.zero_grad()
        loss = model(torch.tensor([1, 3], device=DEVICE)).sin().square().sum()
        loss.backward()
        return loss

    return model, optimizer, lambda: optimizer.step(find_loss)


def subclasses_in(module, base):
    kinds = {kind for _, kind in inspect.getmembers(module, inspect.isclass)}
    found = [kind for kind in kinds if issubclass(kind, base) and kind is not base]
    return sorted((kind for kind in found if kind.__name__[0] != "_"), key=str)


@pytest.mark.parametrize("kind", subclasses_in(optim, optim.Optimizer))
def test_every_optimizer_of_pytorch_resumes(path, kind):
    (model, optimizer, step), (twin, resumed, step_twin) = make_training(kind), make_training(kind)
    step(), step()
    state = [model.state_dict(), optimizer.state_dict()]
    pinstage.save_state_async(state, path, optimizer=optimizer)
    step()
    loaded = pinstage.load_state(path)
    twin.load_state_dict(loaded[0]), resumed.load_state_dict(loaded[1])
    step_twin()
    same_state(twin.state_dict(), model.state_dict())
    round_trip(optimizer.state_dict(), path)


def make_scheduler(kind, optimizer):
    schedulers = optim.lr_scheduler
    arguments = {
        "lr_lambda": lambda epoch: 0.9,
        "milestones": np.array([2]),
        "schedulers": [schedulers.ConstantLR(optimizer), schedulers.StepLR(optimizer, 2)],
        **dict.fromkeys(["step_size", "T_max", "T_0", "total_steps"], 10),
        **dict.fromkeys(["gamma", "base_lr", "max_lr", "swa_lr"], 0.5),
    }
    parameters = inspect.signature(kind).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty or p.name == "total_steps"]
    return kind(**{name: arguments.get(name, optimizer) for name in needed})


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_scheduler_of_pytorch_and_the_gradient_scaler(path):
    kinds = subclasses_in(optim.lr_scheduler, optim.lr_scheduler.LRScheduler)
    assert len(kinds) >= 15
    for kind in *kinds, optim.swa_utils.SWALR:
        scheduler = make_scheduler(kind, make_training(optim.Adam)[1])
        scheduler.step(*[1.0] * (kind is optim.lr_scheduler.ReduceLROnPlateau))
        scheduler.load_state_dict(round_trip(scheduler.state_dict(), path))
    round_trip(torch.amp.GradScaler(DEVICE).state_dict(), path)


def test_the_random_states_and_a_loader_resume(path, tmp_path):
    np.save(tmp_path / "data.npy", np.arange(100))
    loader = pinstage.Loader(tmp_path / "data.npy", 10, shuffle=True, device="cpu")
    generators = [np.random.Generator(kind(1)) for kind in (np.random.PCG64, np.random.Philox)]

    def draw():
        return [
            *(random.gauss(0, 1), np.random.randn(), torch.rand(2), next(iter(loader)).clone()),
            *(generator.random() for generator in generators),
        ]

    draw()
    state = [random.getstate(), np.random.get_state(), torch.get_rng_state(), loader.state_dict()]
    loaded = round_trip(state + [each.bit_generator.state for each in generators], path)
    draws = []
    for each in state + loaded[4:], loaded:
        random.setstate(each[0]), np.random.set_state(each[1]), torch.set_rng_state(each[2])
        loader.load_state_dict(each[3])
        generators[0].bit_generator.state, generators[1].bit_generator.state = each[4:]
        draws.append(draw())
    same_state(*draws)


def _holding_itself():
    cycle = []
    cycle.append(cycle)
    return cycle


def _shrunk():
    tensor = torch.ones(100)
    tensor.untyped_storage().resize_(8)
    return tensor


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nn.Linear(1, 1), r"a Linear cannot be stored; store its state_dict\(\)"),
        (lambda: print, "cannot be stored"),
        (lambda: {1, 2}, "a set cannot"),
        (lambda: collections.namedtuple("Pair", "a b")(1, 2), "a Pair cannot"),
        (lambda: collections.defaultdict(list), "a defaultdict cannot"),
        (lambda: {(1, 2): 3}, r"its key \(1, 2\) is a tuple"),
        (lambda: {math.nan: torch.ones(1)}, "a key of NaN"),
        (lambda: np.array([None]), "Python objects"),
        (lambda: np.ma.array([1], mask=True), "a MaskedArray cannot"),
        (lambda: torch.empty(2, device="meta"), "on meta has no plain memory"),
        (lambda: torch.eye(2).to_sparse_csr(), "sparse_csr"),
        (_shrunk, "shrunk"),
        (_holding_itself, "holds itself"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_cannot_be_stored_is_refused_with_its_place_before_any_write(tmp_path, make, cause):
    state = {"good": torch.ones(3), "optimizer": {0: [None, make()]}}
    place = re.escape("cannot save state['optimizer'][0][1]")
    for save in pinstage.save_state, pinstage.save_state_async:
        with pytest.raises((TypeError, ValueError), match=f"{place}.*{cause}"):
            save(state, tmp_path / "new/checkpoint")
    assert listing(tmp_path) == {}


@needs_gpu
def test_a_device_takes_the_tensors_of_gpus_and_leaves_those_of_the_cpu_beside_them(path):
    round_trip([torch.ones(2, device="cuda"), torch.get_rng_state()], path)
    for device, expected in ("cuda", ["cuda", "cpu"]), ("cpu", ["cpu", "cpu"]):
        assert [each.device.type for each in pinstage.load_state(path, device)] == expected
    round_trip([torch.ones(2)], path)
    assert pinstage.load_state(path, "cuda")[0].is_cuda


def make_tied_model(seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Embedding(4, 4), nn.Linear(4, 4), nn.Conv2d(2, 3, 2))
    model[1].weight = model[0].weight
    return model.to(DEVICE, memory_format=torch.channels_last)


def test_into_fills_its_arrays_in_place_and_the_rest_is_new(path):
    saved, model, array = make_tied_model(1), make_tied_model(2), np.zeros((3, 2), "c16")
    flat = torch.arange(9.0)
    state = {"model": saved.state_dict(), "more": (noise((3, 2), "c16"), flat, flat[2:4], 7)}
    pinstage.save_state(state, path)
    into = {"model": model.state_dict(), "more": [array, torch.zeros(9)], "ignored": 1}
    loaded = pinstage.load_state(path, into=into)
    same_state(loaded, state)
    same_state(model.state_dict(), saved.state_dict())
    assert loaded["more"][0] is array and loaded["model"]["2.bias"] is into["model"]["2.bias"]
    assert loaded["more"][2].data_ptr() == into["more"][1][2:].data_ptr()

    untied = {name: nn.Parameter(torch.zeros_like(t)) for name, t in state["model"].items()}
    pinstage.load_state(path, into={"model": untied})
    assert all(torch.equal(untied[name], tensor) for name, tensor in state["model"].items())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda first: {"b": torch.zeros(3)}, r"shape \(3,\), and the saved one \(2,\)"),
        (lambda first: {"b": torch.zeros(2).double()}, "torch.float64, and the saved one"),
        (lambda first: {"b": np.zeros(2, "f4")}, "not an array of torch"),
        (lambda first: {"b": torch.zeros(1).expand(2)}, "repeats its elements"),
        (lambda first: {"b": first}, r"tied to into\['a'\]"),
        (lambda first: {"b": nn.Linear(1, 1)}, "pass its state_dict"),
        (lambda first: {"c": torch.zeros(2)}, "has no array there"),
    ],
)
def test_an_into_that_does_not_fit_is_refused_before_anything_is_filled(path, make, cause):
    pinstage.save_state({"a": torch.ones(2), "b": torch.ones(2)}, path)
    first = torch.zeros(2)
    with pytest.raises((TypeError, ValueError), match=rf"cannot fill into\['[bc]'\].*{cause}"):
        pinstage.load_state(path, into={"a": first} | make(first))
    assert not first.any()
