# SPDX-License-Identifier: MIT
"""Pinned arrays."""

import os

import numpy as np
import pytest
import torch

import pinstage
from support import HAS_GPU, needs_gpu, noise, python, same

DEVICE = "cuda" if HAS_GPU else "cpu"


def test_arrays_have_their_shape_and_type_and_outlive_the_pool(path):
    pool, values = pinstage.Pool(device=DEVICE), noise((30, 7), "float32")
    tensor = pool.empty((30, 7), torch.float32)
    array = pool.empty([30, 7], np.float32, framework="np")
    assert [pool.empty(shape, "bfloat16").shape for shape in ((), 0, (2, 0))] == [(), (0,), (2, 0)]
    del pool
    values.tofile(path)
    for target in tensor, array:
        pinstage.read_into(path, target)
    same(tensor.numpy(), values)
    same(array, values)


def test_memory_goes_back_with_the_last_view_and_the_budget_holds():
    pool = pinstage.Pool(4 << 20, device=DEVICE)
    view = pool.empty(4 << 20, "uint8")[5:9]
    address = view.data_ptr() - 5
    assert pool.used_bytes == 4 << 20
    with pytest.raises(MemoryError, match="4194304 are in use"):
        pool.empty(1, "uint8")
    del view
    assert pool.empty(4 << 20, "uint8").data_ptr() == address
    pool.trim()
    assert pool.held_bytes == 0


@pytest.mark.skipif(not os.path.exists("/sys/devices/system/node/node0"), reason="needs NUMA")
def test_a_node_that_is_not_there_is_refused():
    with pytest.raises(RuntimeError, match="999"):
        pinstage.Pool(device=DEVICE, node=999).empty(1, "uint8")


@needs_gpu
def test_pytorch_sees_it_as_pinned_from_the_start():
    script = "import pinstage; print(pinstage.Pool().empty(9, 'uint8').is_pinned())"
    assert python(script).stdout == "True\n"


@needs_gpu
@pytest.mark.parametrize("named", [False, True], ids=["any stream", "a named stream"])
def test_a_copy_under_way_keeps_it(named):
    pool, stream = pinstage.Pool(4 << 20), torch.cuda.Stream()
    source = pool.empty(4 << 20, "uint8", stream=stream if named else None).fill_(1)
    with torch.cuda.stream(stream):
        copy = torch.empty_like(source, device="cuda")
        torch.cuda._sleep(200_000_000)
        copy.copy_(source, non_blocking=True)
    del source
    pool.empty(4 << 20, "uint8").fill_(2)
    stream.synchronize()
    assert copy.unique().tolist() == [1]


@needs_gpu
def test_what_is_dropped_is_reused_long_before_the_budget_is_spent():
    pool = pinstage.Pool(4 << 30)
    for _ in range(40):
        pool.empty(32 << 20, "uint8")
    assert pool.held_bytes <= 320 << 20


def test_a_forked_child_has_its_own_copy_of_the_values(path):
    script = """
        import os, sys, warnings, numpy, pinstage
        warnings.simplefilter("ignore", DeprecationWarning)
        array = pinstage.Pool(device=sys.argv[2]).empty(1 << 20, "int32", framework="np")
        for value in 1, 2:
            array[:] = value
            if not os.fork():
                pinstage.write_from(sys.argv[1], array)
                array += 10
                print(numpy.unique(array), numpy.unique(numpy.fromfile(sys.argv[1], "int32")))
                pinstage.read_into(sys.argv[1], array)
                del array
                sys.stdout.flush()
                os._exit(0)
            print(os.wait()[1], numpy.unique(array), flush=True)
    """
    assert python(script, path, DEVICE).stdout == "[11] [1]\n0 [1]\n[12] [2]\n0 [2]\n"
