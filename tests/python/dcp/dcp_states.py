# SPDX-License-Identifier: MIT
"""States for distributed checkpoints, and saves and loads in one process."""

import contextlib
import os
import re

import pytest
import torch
import torch.distributed.checkpoint as dcp

from pinstage.dcp import Reader, Writer
from support import needs_gpu

DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
one_process = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


def random_tensor(shape, dtype=torch.float32, device="cpu"):
    return (torch.randn(shape, device="cpu") * 50).to(dtype).to(device)


def make_state(seed=0, device="cpu"):
    torch.manual_seed(seed)
    types = "float64", "bfloat16", "float8_e4m3fn", "int64", "uint8", "bool", "complex64"
    return {
        "model": {
            "large": random_tensor((300, 257), device=device),
            "transposed": random_tensor((7, 5), device=device).t(),
            "every_other": random_tensor((6, 10), device=device)[1:, ::2],
            "channels_last": random_tensor((2, 3, 4, 5), device=device).contiguous(
                memory_format=torch.channels_last
            ),
            "scalar": random_tensor(()),
            "empty": random_tensor((0, 3), device=device),
        },
        "typed": [random_tensor((3, 4), getattr(torch, name), device) for name in types],
        "step": seed + 7,
        "betas": (0.9, seed),
        "note": f"run {seed}",
        "raw": bytes(seed),
    }


def assert_same(actual, expected):
    if isinstance(expected, torch.Tensor):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        both = (each.cpu().resolve_conj().contiguous().reshape(-1) for each in (actual, expected))
        assert torch.equal(*(each.clone().view(torch.uint8) for each in both))
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, (list, tuple)):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert actual == expected


def save(state, path, writer=Writer, planner=None, **options):
    dcp.save(state, storage_writer=writer(path, **options), planner=planner)


def load(state, path, reader=Reader, planner=None, **options):
    dcp.load(state, storage_reader=reader(path, **options), planner=planner)
    return state


def shards_in(folder):
    return sorted(folder.glob("*.distcp"))


def contents_of(folder):
    return {name: (folder / name).read_bytes() for name in os.listdir(folder)}


@contextlib.contextmanager
def fails_with(kind, *texts):
    """PyTorch wraps the error of each rank, and the reader wraps that of the metadata."""
    with pytest.raises(dcp.CheckpointException) as caught:
        yield
    error = caught.value
    while isinstance(error, dcp.CheckpointException):
        error = error.failures[0][0]
    assert isinstance(error, kind), error
    assert re.search(".*".join(re.escape(str(text)) for text in texts), str(error)), error
