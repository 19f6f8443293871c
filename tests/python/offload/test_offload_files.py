# SPDX-License-Identifier: MIT
"""How offload() finds weights in files, what it refuses, and how much memory it takes."""

import os

import pytest
import torch
from offloading import LAYER, WIDTH, identical, in_each_mode, make_pair, make_stack, offloaded
from safetensors.torch import save_file
from torch import nn

import pinstage


def offload(module, path, budget=LAYER, **options):
    return pinstage.offload(module, path, device="cpu", budget_bytes=budget, **options)


def refused(module, path, error, text, budget=LAYER, **options):
    before = list(module.state_dict(keep_vars=True).values())
    with pytest.raises(error, match=text), offload(module, path, budget, **options):
        pass
    assert list(map(id, module.state_dict(keep_vars=True).values())) == list(map(id, before))


def prefixed(prefix, module):
    return {prefix + name: tensor.clone() for name, tensor in module.state_dict().items()}


def test_names_may_differ_by_one_prefix(path):
    real, module = make_pair(make_stack, path)
    x = torch.randn(2, WIDTH)
    with offload(nn.ModuleDict({"model": module}), path):
        identical(module(x), real(x))
    save_file(prefixed("_orig_mod.module.", real) | {"step": torch.tensor(7)}, path)
    with offload(module, path):
        identical(module(x), real(x))
    save_file(prefixed("teacher.", real) | prefixed("student.", make_stack()), path)
    refused(module, path, ValueError, "2 different prefixes")


@pytest.mark.parametrize("budget", [LAYER, 99 * LAYER])
def test_the_file_has_the_last_word_and_may_store_a_weight_transposed(path, budget):
    real, module, x = make_stack(), make_stack(), torch.randn(2, WIDTH)
    own = module(x)
    state = real.state_dict()
    torch.save(state | {"4.weight": state["4.weight"].T.contiguous().T}, path)
    with offload(module, path, budget):
        identical(module(x), real(x))
    identical(module(x), own)


def test_a_packed_file_streams_and_a_flipped_bit_in_it_is_an_error(path):
    real, module = make_pair(make_stack, path)
    x = torch.randn(2, WIDTH)
    pinstage.save_file(real.state_dict(), path, pack=True)
    with offload(module, path, 3 * LAYER):
        identical(module(x), real(x))
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 4
    path.write_bytes(contents)
    with offload(module, path, 3 * LAYER), pytest.raises(ValueError, match="checksum|damaged"):
        module(x)


def test_a_tie_that_only_the_file_records_is_restored(path):
    real, module = make_pair(make_stack, path)
    real[7].weight = real[2].weight
    pinstage.save_model(real, path)
    x = torch.randn(2, WIDTH)
    with offload(module, path):
        assert module[7].weight is module[2].weight
        identical(module(x), real(x))
    assert module[7].weight is not module[2].weight


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"3.bias": None, "5.bias": None}, "lack '3.bias' and 1 more"),
        ({"3.bias": torch.ones(8, 8)}, r"'3.bias' has the shape \[64\] .* but \[8, 8\]"),
        ({"3.bias": torch.ones(WIDTH, dtype=torch.int8)}, "'3.bias' is of type F32 .* but I8"),
        ({"3.weight_scale": torch.ones(1)}, "have '3.weight_scale'"),
    ],
)
def test_the_files_of_another_model_are_refused(path, change, text):
    module = make_stack()
    state = module.state_dict() | change
    save_file({name: tensor for name, tensor in state.items() if tensor is not None}, path)
    refused(module, path, ValueError, text)


def test_bad_arguments_are_refused(path):
    _, module = make_pair(make_stack, path)
    refused(module, path, ValueError, rf"\({LAYER - 1} bytes\).*'0'.*\({LAYER} bytes\)", LAYER - 1)
    refused(module, path, ValueError, "budget_bytes must be", -1)
    refused(module, path, ValueError, "host_bytes must be", host_bytes=-1)
    refused(module, path, ValueError, "floating-point", dtype=torch.int8)
    refused(module, path.with_name("none"), FileNotFoundError, "none")
    with offload(module, path):
        refused(module, path, TypeError, "offloaded already")
    with pytest.raises(TypeError, match="no torch.nn.Module"), offload(module.state_dict(), path):
        pass


class Scaled(nn.Linear):
    def __init__(self):
        super().__init__(WIDTH, WIDTH)
        self.register_buffer("scale", torch.arange(float(WIDTH)), persistent=False)

    def forward(self, x):
        return super().forward(x) * self.scale


class HalfInitialised(Scaled):
    def _init_weights(self, module):
        module.scale[:5] = 1


def test_a_buffer_that_no_file_holds_needs_values_and_counts_against_the_budget(path):
    for make in HalfInitialised, Scaled:
        real, module = make_pair(make, path)
        refused(module, path, ValueError, "'scale' is on meta", 2 * LAYER)
    module.scale, x = real.scale, torch.randn(2, WIDTH)
    refused(module, path, ValueError, f"raise budget_bytes to {LAYER + 4 * WIDTH}")
    with offload(module, path, LAYER + 4 * WIDTH):
        identical(module(x), real(x))


@pytest.mark.parametrize(("budget", "frozen"), [(LAYER, False), (LAYER, True), (99 * LAYER, False)])
def test_a_backward_pass_is_refused(path, budget, frozen):
    _, module = make_pair(make_stack, path)
    x = torch.randn(2, WIDTH, requires_grad=frozen)
    with offload(module.requires_grad_(not frozen), path, budget):
        with pytest.raises(RuntimeError, match="backward pass .* '11.(weight|bias)'"):
            module(x).sum().backward()
        assert all(each.grad is None for each in [x, *module.parameters()])


@torch.no_grad()
def test_a_streamed_weight_is_not_written_and_lends_no_address(path):
    with offloaded(make_stack, path, LAYER) as (real, module, _):
        weight, other = module[0].weight, torch.ones(WIDTH, WIDTH)
        for write in (
            lambda: weight.data.zero_(),
            lambda: weight[3].copy_(other[0]),
            lambda: torch.add(other, 1, out=weight),
            lambda: torch._foreach_neg_([other, weight]),
            lambda: other.set_(weight),
            lambda: setattr(weight, "data", other),
            module.half,
        ):
            with pytest.raises(RuntimeError, match="'0.weight' cannot be changed"):
                write()
        alias = torch.ones(1)
        alias.data = weight.data
        for expose in weight.data_ptr, weight.detach().__dlpack__, alias.sum:
            with pytest.raises(RuntimeError, match="no lasting address"):
                expose()
        identical(other.copy_(module.to("cpu")[0].weight), real[0].weight.data)


@in_each_mode
def test_the_streamed_statistics_of_a_batch_norm_are_not_written(path, mode):
    def make():
        return nn.Sequential(*(nn.BatchNorm1d(WIDTH) for _ in range(3)))

    with offloaded(make, path, 2048) as (_, module, _), mode():
        statistics = module[0].running_mean, module[0].running_var
        with pytest.raises(RuntimeError, match="'0.running_mean' cannot be changed"):
            nn.functional.batch_norm(torch.randn(4, WIDTH), *statistics, training=True)


def test_a_file_that_is_written_meanwhile_is_an_error(path):
    with offloaded(make_stack, path, LAYER) as (_, module, _):
        os.truncate(path, 4096)
        with pytest.raises((OSError, EOFError), match=path.name):
            module(torch.randn(2, WIDTH))


def read_status(key):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith(key))


@torch.no_grad()
def test_the_budget_holds_on_the_cpu_with_mapped_pages_counted(path, request):
    def make():
        return nn.Sequential(*(nn.Linear(1024, 1024, bias=False) for _ in range(32)))

    request.addfinalizer(pinstage.configure)
    pinstage.configure(max_pinned_bytes=4 << 20)
    real, module = make_pair(make, path)
    x, budget, sizes = torch.randn(1, 1024), 32 << 20, []
    with offload(module, path, 4 << 20):  # The queue's threads and PyTorch's own come up here.
        module(x)
    for layer in module:
        layer.register_forward_hook(lambda *_: sizes.append(read_status("VmRSS")))
    expected, before = real(x), read_status("VmRSS")
    with offload(module, path, budget):
        for _ in range(2):
            identical(module(x), expected)
    assert max(sizes) - before <= budget + (8 << 20)  # The rest is the queue's and Python's.
