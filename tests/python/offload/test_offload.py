# SPDX-License-Identifier: MIT
"""offload() gives the values of the module itself, however that uses its weights."""

import copy
import gc
import io
import random
import threading
import weakref
from functools import partial

import pytest
import torch
from offloading import (
    LAYER,
    WIDTH,
    identical,
    in_each_mode,
    loaded_bytes,
    make_pair,
    make_stack,
    offloaded,
    on_each_device,
)
from torch import nn

import pinstage
from support import needs_gpu


@on_each_device
@in_each_mode
@pytest.mark.parametrize("layers", [1, 2.5, 9, 12])
def test_any_budget_gives_the_same_values(path, device, mode, layers):
    budget = int(layers * LAYER)
    x = torch.randn(3, 5, WIDTH, device=device)
    with offloaded(make_stack, path, budget, device) as (real, module, running), mode():
        for each in x, x[0], x[:, -1:], x.transpose(0, 1):
            identical(module(each), real(each))
    assert running.stats.resident_bytes + running.stats.ring_bytes <= budget
    assert (running.stats.ring_bytes == 0) == (layers == 12)
    assert all(each.is_meta for each in module.parameters())


class Routed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = make_stack(24)

    def forward(self, x, route):
        for number in route:
            x = self.layers[number](x).tanh()
        return x


@on_each_device
@torch.no_grad()
def test_the_first_pass_teaches_the_order_and_residents_are_not_loaded_again(path, device):
    x, route = torch.randn(2, WIDTH, device=device), random.Random(1).sample(range(24), 24)
    route.insert(12, route[0])
    with offloaded(Routed, path, 13 * LAYER + 4096, device) as (real, module, running):
        for _ in range(2):
            module(x, route)
        misses, before = running.stats.misses, loaded_bytes(running)
        identical(module(x, route), real(x, route))
        assert 0 < misses == running.stats.misses
        assert running.stats.resident_bytes // LAYER == 8
        assert loaded_bytes(running) - before <= 17 * LAYER


@on_each_device
@torch.no_grad()
def test_another_order_in_every_pass_costs_no_correctness(path, device):
    x, chance = torch.randn(2, WIDTH, device=device), random.Random(2)
    with offloaded(Routed, path, 7 * LAYER, device) as (real, module, _):
        for _ in range(30):
            route = chance.choices(range(24), k=chance.randrange(1, 20))
            identical(module(x, route), real(x, route))


with_scattered_recurrent_weights = pytest.mark.filterwarnings("ignore:RNN module weights are not")


class Borrower(nn.Module):
    """This module uses weights without calling their modules."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(100, WIDTH)
        self.block = nn.TransformerEncoderLayer(WIDTH, 4, 128, batch_first=True)
        self.attention = nn.MultiheadAttention(WIDTH, 4)
        self.recurrent = nn.LSTM(WIDTH, WIDTH // 2, bidirectional=True)
        self.convolution, self.norm = nn.Conv1d(5, 5, 3, padding=1), nn.BatchNorm1d(5)
        self.experts = nn.Parameter(torch.randn(3, WIDTH, WIDTH) / 8)
        self.branches = nn.ParameterList(torch.randn(WIDTH, WIDTH) / 8 for _ in range(5))
        self.head = nn.Linear(WIDTH, 100)
        self.head.weight = self.embedding.weight
        self.register_buffer("nothing", torch.empty(0))

    def forward(self, ids):
        first, last = self.experts[0], self.experts[2].T
        x = self.block(self.embedding(ids).to(self.head.weight.dtype)) @ first
        x = self.attention(x, x, x, need_weights=False)[0]
        x = self.norm(self.convolution(self.recurrent(x)[0]))
        x = x @ torch.stack(list(self.branches)).sum(0) + self.experts.reshape(-1)[7]
        x = x @ last + nn.functional.dropout(self.branches[1], training=False)[3]
        return self.head(x) + x @ self.embedding.weight.T


@on_each_device
@in_each_mode
@with_scattered_recurrent_weights
@pytest.mark.parametrize("budget", [101_000, 250_000])
def test_weights_may_be_used_anywhere(path, device, mode, budget):
    ids = torch.randint(100, (2, 5), device=device)
    with offloaded(Borrower, path, budget, device) as (real, module, _), mode():
        assert module.head.weight is module.embedding.weight
        for _ in range(2):
            identical(module(ids), real(ids))


@on_each_device
@in_each_mode
@with_scattered_recurrent_weights
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN, partial(nn.RNN, nonlinearity="relu")])
def test_recurrent_layers_stream(path, device, mode, kind, is_packed):
    def make():
        return nn.ModuleList(kind(WIDTH, WIDTH) for _ in range(10))

    x = torch.randn(3, 2, WIDTH, device=device)
    x = nn.utils.rnn.pack_padded_sequence(x, [3, 2]) if is_packed else x
    with offloaded(make, path, 9 * LAYER, device) as (real, module, running), mode():
        for ours, theirs in zip(module, real, strict=True):
            identical(ours(x)[0].data, theirs(x)[0].data)
        assert loaded_bytes(running) >= 20 * LAYER


def test_a_write_is_refused_also_beside_a_recurrent_weight(path):
    def make():
        return make_stack().append(nn.RNN(WIDTH, WIDTH))

    with offloaded(make, path, 3 * LAYER) as (real, module, _), torch.no_grad():
        with pytest.raises(RuntimeError, match="'0.weight' cannot be changed"):
            module[0].weight.copy_(module[-1].weight_hh_l0)
        identical(module[0].weight.clone(), real[0].weight.data)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@in_each_mode
def test_the_input_may_be_nested(path, mode):
    x = torch.nested.nested_tensor([torch.randn(2, WIDTH), torch.randn(3, WIDTH)])
    with offloaded(make_stack, path, LAYER) as (real, module, _), mode():
        identical(module(x)[1], real(x)[1])


VIEWS = [
    lambda w: w.T,
    lambda w: w.data[3:9, ::2],
    lambda w: w.T.reshape(-1),
    lambda w: w.to(w.device, w.dtype).contiguous(),
    lambda w: w.detach().view(torch.int16)[5],
    lambda w: w.chunk(4)[2].expand(2, -1, -1),
    lambda w: w.unsafe_chunk(4)[1],
    lambda w: torch.ops.aten._unsafe_view(w, [-1]),
    lambda w: w[1:].as_strided((2, 2), (1, 1), 3),
    lambda w: torch.as_strided_copy(w, (2, 2), (1, 1), 3),
    lambda w: torch.view_as_complex(w.view(-1, 2)).conj(),
    copy.deepcopy,
]


@on_each_device
@in_each_mode
def test_a_view_outlives_the_memory_of_its_weight(path, device, mode):
    with offloaded(make_stack, path, 2 * LAYER, device) as (real, module, _), mode():
        views = [view(module[5].weight) for view in VIEWS]
        module(torch.randn(1, WIDTH, device=device))
        for kept, view in zip(views, VIEWS, strict=True):
            identical(kept.clone(), view(real[5].weight).clone())
        with pytest.raises(RuntimeError, match="out of bounds|resiz"):
            module[5].bias.as_strided((WIDTH + 1,), (1,)).sum()
    with pytest.raises(RuntimeError, match="'?after its offload"):
        views[0].sum()


def test_a_streamed_weight_looks_like_the_parameter(path):
    with offloaded(make_stack, path, LAYER) as (real, module, running):
        weight, stored = module[2].weight, io.BytesIO()
        assert isinstance(weight, nn.Parameter) and weight.requires_grad and weight.is_leaf
        assert (weight.shape, weight.dtype, weight.device.type) == ((64, 64), torch.float32, "cpu")
        assert "'2.weight'" in repr(weight[3:].T) and loaded_bytes(running) == 0
        assert f"{weight[0, 1]:.5f}" == f"{real[2].weight[0, 1]:.5f}"
        assert weight.tolist() == real[2].weight.tolist()
        torch.save(module.state_dict(), stored)
    stored.seek(0)
    torch.testing.assert_close(torch.load(stored), real.state_dict(), rtol=0, atol=0)


@on_each_device
@torch.no_grad()
def test_weights_get_the_type_of_the_module_or_the_one_asked_for(path, device):
    real, module = make_pair(make_stack, path, device)
    x = torch.randn(2, WIDTH, device=device).bfloat16()
    expected = real.bfloat16()(x)
    for budget in LAYER, 99 * LAYER:
        with pinstage.offload(module, path, device=device, budget_bytes=budget, dtype="bfloat16"):
            identical(module(x), expected)
    with pinstage.offload(module.bfloat16(), path, device=device, budget_bytes=LAYER // 2):
        identical(module(x), expected)


@on_each_device
@torch.no_grad()
def test_host_memory_keeps_streamed_layers_packed_after_their_cast(path, device):
    def make():
        return nn.Sequential(*(nn.Linear(512, 512) for _ in range(6)))

    x, layer = torch.randn(2, 512, device=device).bfloat16(), 513 * 512 * 2
    options = {"dtype": torch.bfloat16, "host_bytes": 1 << 30}
    with offloaded(make, path, 2 * layer, device, **options) as (real, module, running):
        for _ in range(3):
            identical(module(x), real.bfloat16()(x))
    assert (running.stats.from_file_bytes, running.stats.from_host_bytes) == (6 * layer, 12 * layer)
    assert 0 < running.stats.host_bytes < 0.75 * 6 * layer


@torch.no_grad()
def test_autocast_keeps_no_copy_of_a_weight(path):
    x = torch.randn(2, WIDTH)
    with offloaded(make_stack, path, LAYER) as (real, module, running), torch.autocast("cpu"):
        for _ in range(2):
            identical(module(x), real(x))
    assert loaded_bytes(running) == 24 * LAYER
    assert torch.is_autocast_cache_enabled()


def test_an_exception_leaves_the_block_and_the_module_usable(path):
    real, module = make_pair(make_stack, path)
    before, x = list(module.parameters()), torch.randn(2, WIDTH)
    with pytest.raises(KeyError), pinstage.offload(module, path, device="cpu", budget_bytes=LAYER):
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            module[3](torch.randn(2, 3))
        identical(module(x), real(x))
        raise KeyError
    assert all(one is other for one, other in zip(module.parameters(), before, strict=True))


@torch.no_grad()
def test_a_recurrent_layer_keeps_no_weight_after_the_block(path):
    x = torch.randn(2, WIDTH)
    with offloaded(lambda: nn.GRU(WIDTH, WIDTH), path, 99 * LAYER) as (real, module, _):
        identical(module(x)[0], real(x)[0])
        weight = weakref.ref(module.weight_ih_l0)
    gc.collect()
    assert weight() is None


def test_threads_share_one_offload(path):
    inputs, outputs = torch.randn(4, 2, WIDTH), {}
    with offloaded(make_stack, path, LAYER) as (real, module, _):
        threads = [
            threading.Thread(target=lambda at=at: outputs.update({at: module(inputs[at])}))
            for at in range(4)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    for at in range(4):
        identical(outputs[at], real(inputs[at]))


def test_a_custom_operator_keeps_its_weight_while_it_uses_others(path):
    @torch.library.custom_op("offload_test::around", mutates_args=())
    def around(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return module(x) @ weight

    x = torch.randn(2, WIDTH)
    with offloaded(make_stack, path, 3 * LAYER) as (real, module, _), torch.no_grad():
        identical(around(x, module[5].weight), real(x) @ real[5].weight)
    with offloaded(make_stack, path, LAYER) as (real, module, _), torch.no_grad():
        with pytest.raises(RuntimeError, match="raise budget_bytes"):
            around(x, module[5].weight)
        identical(module(x), real(x))


@on_each_device
@pytest.mark.parametrize("budget", [40_000, 1 << 20])
@torch.no_grad()
def test_weights_keep_the_memory_format_of_the_module(path, device, budget):
    def make():
        return nn.Sequential(*(nn.Conv2d(32, 32, size) for size in (3, 1, 3)))

    real, module = make_pair(make, path, device)
    for each in real, module:
        each.to(memory_format=torch.channels_last)
    x = torch.randn(1, 32, 9, 9, device=device)
    with pinstage.offload(module, path, device=device, budget_bytes=budget):
        for ours, theirs in zip(module, real, strict=True):
            assert ours.weight.stride() == theirs.weight.stride()
            identical(ours.weight[3:, 5].clone(), theirs.weight[3:, 5].clone())
        identical(module(x), real(x))


def test_one_operator_may_take_weights_of_two_offloads(tmp_path):
    with (
        offloaded(make_stack, tmp_path / "one", LAYER) as (real, one, _),
        offloaded(make_stack, tmp_path / "other", LAYER) as (_, other, _),
    ):
        identical(one[1].weight - other[2].weight, real[1].weight - real[2].weight)


@needs_gpu
@torch.no_grad()
def test_slow_work_on_any_stream_ends_before_its_weights_are_replaced(path):
    x, outputs = torch.randn(2, WIDTH, device="cuda"), []
    streams = [torch.cuda.Stream(), torch.cuda.Stream(), torch.cuda.default_stream()]
    torch.cuda.synchronize()
    with offloaded(make_stack, path, 3 * LAYER, "cuda") as (real, module, _):
        for number, layer in enumerate([*module, *module]):
            with torch.cuda.stream(streams[number % 3]):
                torch.cuda._sleep(20_000_000 if number % 3 == 0 else 0)
                outputs.append(layer(x))
    torch.cuda.synchronize()
    for output, layer in zip(outputs, [*real, *real], strict=True):
        identical(output, layer(x))
