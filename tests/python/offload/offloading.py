# SPDX-License-Identifier: MIT
"""Modules on meta beside their real twins, for the tests of offload()."""

import contextlib
import copy

import pytest
import torch
from safetensors.torch import save_model
from torch import nn

import pinstage
from support import needs_gpu

WIDTH = 64
LAYER = (WIDTH + 1) * WIDTH * 4  # the bytes of a Linear(WIDTH, WIDTH)

on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
in_each_mode = pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, torch.enable_grad], ids=lambda mode: mode.__name__
)


def make_stack(count=12):
    return nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(count)))


def make_pair(make, path, device="cpu"):
    """Gives a module with values, which are also saved at the path, and a twin on meta."""
    torch.manual_seed(0)
    real = make().eval()
    save_model(real, path)
    with torch.device("meta"):
        empty = make().eval()
    return copy.deepcopy(real).to(device), empty


@contextlib.contextmanager
def offloaded(make, path, budget, device="cpu", **options):
    real, empty = make_pair(make, path, device)
    with pinstage.offload(empty, path, device=device, budget_bytes=budget, **options) as running:
        yield real, empty, running


def loaded_bytes(running):
    return running.stats.from_file_bytes + running.stats.from_host_bytes


def identical(actual, expected):
    assert type(actual) is torch.Tensor
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
