# SPDX-License-Identifier: MIT
"""What needs a GPU, or the stand-in for its driver."""

import os

import numpy as np
import pytest
import torch

import pinstage
from support import needs_cupy, needs_gpu, noise, python, same

STAND_IN = os.environ.get("PINSTAGE_TEST_STAND_IN", "")
CYCLES = 200_000_000  # a tenth of a second


@pytest.mark.skipif(
    not os.path.exists(f"{STAND_IN}/libcuda.so.1"), reason="needs the stand-in for the CUDA driver"
)
def test_the_cuda_array_interface_is_enough_on_the_stand_in(path):
    script = """
        import ctypes as c, sys, types, pinstage
        cuda, context, address = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_uint64()
        assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0)
        assert not cuda.cuCtxPushCurrent_v2(context)
        assert not cuda.cuMemAlloc_v2(c.byref(address), c.c_size_t(8))
        def array(offset, shape, **more):
            data = address.value + offset, more.pop("read_only", False)
            interface = {"data": data, "shape": shape, "typestr": "|u1", "version": 3, **more}
            return types.SimpleNamespace(__cuda_array_interface__=interface)
        pinstage.write_from(sys.argv[1], b"abcdefgh")
        pinstage.read_into(sys.argv[1], array(0, (8,)))
        pinstage.read_into(sys.argv[1], array(1, (2, 2), strides=(4, 1), stream=1), 4)
        pinstage.write_from(sys.argv[1], array(0, (8,), read_only=True))
        for bad in array(0, (8,), read_only=True), array(7, (2,)):
            try:
                pinstage.read_into(sys.argv[1], bad)
            except ValueError as error:
                print(error)
        assert not cuda.cuMemFree_v2(address)
        assert not cuda.cuCtxPopCurrent_v2(c.byref(context))
        assert not cuda.cuDevicePrimaryCtxRelease_v2(0)
    """
    read_only, too_long = python(script, path, LD_LIBRARY_PATH=STAND_IN).stdout.splitlines()
    assert "read-only" in read_only and "allocation" in too_long
    assert path.read_bytes() == b"aefdeghh"


@needs_gpu
@pytest.mark.parametrize("side", [False, True], ids=["default stream", "another stream"])
def test_transfers_come_after_the_work_on_the_current_stream(path, side):
    values = noise(1 << 20)
    pinstage.save_file({"w": values}, path)
    pinstage.load_file(path, "cuda")
    with torch.cuda.stream(torch.cuda.Stream() if side else None):
        doomed = torch.empty(1 << 20, dtype=torch.int32, device="cuda").fill_(0)
        address = doomed.data_ptr()
        torch.cuda._sleep(CYCLES)
        doomed.fill_(1)
        del doomed
        loaded = pinstage.load_file(path, "cuda")["w"]
        assert loaded.data_ptr() == address
        same(loaded.cpu().numpy(), values)

        torch.cuda._sleep(CYCLES)
        pinstage.write_from(path, loaded.fill_(2))
        assert set(np.fromfile(path, "int32")) == {2}


def pinned_arrays(kind):
    """A pinned tensor, and the array over the same memory that the package is given."""
    if kind == "pool":
        tensor = pinstage.Pool().empty(1 << 20, "int32")
    else:
        tensor = torch.empty(1 << 20, dtype=torch.int32, pin_memory=True)
    return tensor, tensor.numpy() if kind == "numpy" else tensor


@needs_gpu
@pytest.mark.parametrize("kind", ["torch", "numpy", "pool"])
@pytest.mark.parametrize("side", [False, True], ids=["default stream", "another stream"])
def test_a_pinned_array_is_saved_and_read_into_after_its_copy(path, kind, side):
    def saved():
        return pinstage.load_file(path, framework="np")["w"]

    pinned, array = pinned_arrays(kind)
    with torch.cuda.stream(torch.cuda.Stream() if side else None):
        gpu = torch.zeros(1 << 20, dtype=torch.int32, device="cuda")
        pinstage.write_from(path, gpu)  # Making the queue could wait for the GPU by itself.
        saves = [
            (lambda: pinstage.write_from(path, array), lambda: np.fromfile(path, "int32")),
            (lambda: pinstage.save_file({"w": array[::2]}, path), saved),
            (lambda: pinstage.save_file({"w": array, "gpu": gpu}, path), saved),
            (lambda: pinstage.save_file({"w": array}, path), saved),
        ]
        for value, (save, load) in enumerate(saves, 1):
            gpu.fill_(value)
            torch.cuda._sleep(CYCLES)
            pinned.copy_(gpu, non_blocking=True)
            save()
            assert np.unique(load()).tolist() == [value]
        for read in (
            lambda: pinstage.read_into(path, array),
            lambda: pinstage.read_into_async(path, array, path.stat().st_size - (4 << 20)).wait(),
            lambda: pinstage.safe_open(path)["w"].read_into(array),
        ):
            pinned.fill_(77)
            torch.cuda._sleep(CYCLES)
            gpu.copy_(pinned, non_blocking=True)
            read()
            assert (gpu.unique().tolist(), pinned.unique().tolist()) == ([77], [len(saves)])


@needs_cupy
def test_cupys_pinned_memory_is_saved_after_the_copy_on_its_stream(path):
    import cupy
    import cupyx

    pinned, gpu = cupyx.zeros_pinned(1 << 20, "int32"), cupy.full(1 << 20, 5, "int32")
    pinstage.write_from(path, gpu)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(CYCLES)
        gpu.data.copy_to_host_async(pinned.ctypes.data, pinned.nbytes, stream)
        pinstage.write_from(path, pinned)
    assert np.unique(np.fromfile(path, "int32")).tolist() == [5]


@needs_gpu
def test_host_tensors_do_not_initialise_pytorchs_cuda(path):
    script = """
        import sys, torch, pinstage
        pinstage.write_from(sys.argv[1], tensor := torch.ones(9))
        pinstage.read_into(sys.argv[1], tensor)
        print(torch.cuda.is_initialized())
    """
    assert python(script, path).stdout == "False\n"


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_tensors_on_several_gpus_are_saved(path):
    tensors = {str(gpu): torch.full((9,), gpu, device=gpu) for gpu in range(2)}
    pinstage.save_file(tensors, path)
    assert [tensor.tolist() for tensor in pinstage.load_file(path).values()] == [[0] * 9, [1] * 9]


@needs_cupy
def test_transfers_come_after_the_work_on_the_stream_of_cupy_or_of_an_interface(path):
    import cupy

    class Interface:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    array = cupy.zeros(1 << 20, "int32")
    array.fill(9)
    pinstage.write_from(path, array)
    for value, wrap in enumerate([lambda array: array, Interface]):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(CYCLES)
            array.fill(value + 1)
            pinstage.write_from(path, wrap(array))
        assert set(np.fromfile(path, "int32")) == {value + 1}


@needs_gpu
def test_a_model_takes_few_allocations_of_the_drivers_and_no_more_memory_than_it_needs(path):
    pinstage.save_file({str(number): noise(3_000_001) for number in range(10)}, path)
    script = """
        import sys, torch, pinstage
        tensors = pinstage.load_file(sys.argv[1], "cuda")
        print(torch.cuda.memory_stats()["num_device_alloc"], torch.cuda.memory_reserved() >> 20)
    """
    assert python(script, path).stdout == "1 116\n"


@needs_gpu
def test_batches_are_right_on_a_stream_that_lags_behind(tmp_path):
    values = noise((400, 1000))
    np.save(tmp_path / "a.npy", values)
    with torch.cuda.stream(torch.cuda.Stream()):
        copies = []
        for batch in pinstage.Loader(tmp_path / "a.npy", 10, prefetch=2, device="cuda"):
            torch.cuda._sleep(CYCLES // 50)
            copies.append(batch.clone())
        same(torch.cat(copies).cpu().numpy(), values)


@needs_gpu
@pytest.mark.skipif(
    os.environ.get("PINSTAGE_TEST_FILL_GPU") != "1", reason="needs PINSTAGE_TEST_FILL_GPU=1"
)
def test_parameters_are_filled_on_a_card_that_is_95_percent_full(path):
    total = torch.cuda.mem_get_info()[1]
    shape = total // 400 // 4096, 1024  # 32 of them are 8% of the card, so they do not fit twice
    parameters = {str(n): torch.empty(shape, dtype=torch.int32, device="cuda") for n in range(32)}

    def sums():
        return [int(tensor.sum(1)[::3].sum()) for tensor in parameters.values()]

    pinstage.save_file({name: tensor.random_() for name, tensor in parameters.items()}, path)
    expected = sums()
    pinstage.configure()
    torch.cuda.empty_cache()
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - total // 20, dtype=torch.uint8, device=0)
    file = pinstage.safe_open(path, device="cuda")
    for in_place in True, False:
        torch._foreach_zero_(list(parameters.values()))
        assert torch.cuda.mem_get_info()[0] <= total // 20
        if in_place:
            for name, parameter in parameters.items():
                file[name].read_into(parameter)
        else:
            for name, tensor in file.tensors():
                parameters[name].copy_(tensor)
        assert sums() == expected
    del ballast
    parameters.clear()
    torch.cuda.empty_cache()
    path.unlink()
