# SPDX-License-Identifier: MIT
import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def pytest_configure(config):
    config.addinivalue_line("markers", "hub: downloads a model from the Hugging Face hub")


@pytest.fixture(
    params=[
        pytest.param(("cpu", torch.bfloat16), id="cast"),
        pytest.param(("cuda:0", torch.float32), id="cuda", marks=needs_gpu),
        pytest.param(("cuda:0", torch.float16), id="cuda-cast", marks=needs_gpu),
    ]
)
def to(request):
    """A device and a type for weights of float32. A cast on the CPU takes the path of a GPU."""
    return request.param
