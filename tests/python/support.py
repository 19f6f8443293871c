# SPDX-License-Identifier: MIT
"""Places that arrays can be in, and files and processes for tests."""

import importlib.util
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA GPU")
needs_cupy = pytest.mark.skipif(
    not (HAS_GPU and importlib.util.find_spec("cupy")), reason="needs CuPy and a CUDA GPU"
)


class Place:
    def __init__(self, framework, device):
        self.framework, self.device = framework, device
        self.options = {"framework": framework, "device": device}

    def put(self, values):
        if self.framework == "cupy":
            return importlib.import_module("cupy").array(values)
        return torch.tensor(values, device=self.device) if self.framework == "pt" else values.copy()

    def get(self, array):
        """Fails unless the array is this place's."""
        if self.framework == "pt":
            assert array.device.type == self.device
            return array.cpu().numpy()
        assert type(array).__module__ == {"np": "numpy", "cupy": "cupy"}[self.framework]
        return array.get(order="A") if self.framework == "cupy" else array


PLACES = [
    pytest.param(Place("np", "cpu"), id="numpy"),
    pytest.param(Place("pt", "cpu"), id="torch-cpu"),
    pytest.param(Place("pt", "cuda"), id="torch-cuda", marks=needs_gpu),
    pytest.param(Place("cupy", "cuda"), id="cupy", marks=needs_cupy),
]

_random = np.random.default_rng(1)


def noise(shape, dtype="int32"):
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(_random.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    return np.asarray(_random.standard_normal(shape) * 99).astype(dtype)


def same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def python(script, *arguments, **environment):
    """Runs a script that must succeed, and gives the finished process."""
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process
