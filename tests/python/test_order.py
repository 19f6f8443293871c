# SPDX-License-Identifier: MIT
"""Order against work that was queued through the driver, on its stand-in and on a real GPU."""

import os
import textwrap

import pytest

from support import needs_gpu, python

STAND_IN = os.environ.get("PINSTAGE_TEST_STAND_IN", "")
needs_stand_in = pytest.mark.skipif(
    not os.path.exists(f"{STAND_IN}/libcuda.so.1"), reason="needs the stand-in for the CUDA driver"
)

START = f"""
import os, pathlib, signal, sys
signal.alarm(60)  # A wait for a stream that is held would never end.
sys.path.append({os.path.dirname(__file__)!r})
import numpy as np, pinstage, pytest
from driver import *
path = pathlib.Path(sys.argv[1])
"""


def run_script(script, path, **environment):
    """The scripts free nothing, so they skip the exit at which the stand-in looks for leaks."""
    python(START + textwrap.dedent(script) + "os._exit(0)", path, **environment)


@pytest.fixture
def on_stand_in(path):
    return lambda script: run_script(script, path, LD_LIBRARY_PATH=STAND_IN)


@pytest.fixture(
    params=[pytest.param("stand-in", marks=needs_stand_in), pytest.param("gpu", marks=needs_gpu)]
)
def run(request, path, on_stand_in):
    return on_stand_in if request.param == "stand-in" else lambda script: run_script(script, path)


@pytest.mark.parametrize("framework", ["play_cupy({0: stream})", "pass"], ids=["cupy", "none"])
def test_a_pinned_array_is_saved_and_read_into_after_its_copy(run, framework):
    run(f"""
        use(0)
        stream, host, gpu = new_stream(), np.frombuffer(pinned(0), "u1"), DeviceArray(0)
        {framework}
        saved = lambda: pinstage.load_file(path, framework="np")["w"]
        for value, (save, load) in enumerate([
            (lambda: pinstage.write_from(path, host[9:]), path.read_bytes),
            (lambda: pinstage.write_from_async(path, memoryview(host)).wait(), path.read_bytes),
            (lambda: pinstage.save_file(dict(w=host[::-2]), path), saved),
            (lambda: pinstage.save_file(dict(w=host, other=DeviceArray(9)), path), saved),
            (lambda: pinstage.save_file(dict(w=host), path), saved),
        ], 1):
            delay(stream), gpu.fill(value, stream), gpu.copy_to(host, stream)
            save()
            assert set(load()) == {{value}}
        for read in (
            lambda: pinstage.read_into(path, host),
            lambda: pinstage.read_into(path, host, path.stat().st_size - SIZE),
            lambda: pinstage.safe_open(path, "np")["w"].read_into(host),
        ):
            host[:] = 77
            delay(stream), gpu.copy_from(host, stream)
            read()
            assert (gpu.values(stream), set(host)) == ({{77}}, {{value}})
    """)


def test_an_asynchronous_read_waits_in_the_background_and_only_for_the_current_stream(run):
    run("""
        use(0)
        stream, other, host = new_stream(), new_stream(), pinned(1)
        play_cupy({0: stream})
        path.write_bytes(b"\\2" * SIZE)
        pinstage.read_into(path, pinned(0))
        release = hold(stream)
        transfer = pinstage.read_into_async(path, host)
        pinstage.read_into(path, bytearray(SIZE))
        with pytest.raises(TimeoutError):
            transfer.wait(0.05)
        assert set(host) == {1}
        release()
        transfer.wait()
        assert set(host) == {2}
        release = hold(other)
        pinstage.read_into(path, host)
        release()
        call("cuStreamSynchronize", other)
    """)


@needs_stand_in
def test_every_gpu_in_use_counts_and_no_other_gets_a_context(on_stand_in):
    on_stand_in("""
        use(1)
        streams, host, gpu = {1: new_stream()}, pinned(0), DeviceArray(0)
        play_cupy(streams)
        for value in 1, 2:
            delay(streams[1]), gpu.fill(value, streams[1]), gpu.copy_to(host, streams[1])
            pinstage.write_from(path, host)
            assert set(path.read_bytes()) == {value}
            assert has_context(0) == (value == 2)
            use(0)
            streams[0] = new_stream()
            use(1)
    """)


def test_host_arrays_do_not_initialise_cuda(run):
    run("""
        array = pinstage.Pool(device="cpu").empty(9, "uint8", framework="np")
        pinstage.write_from(path, array)
        pinstage.read_into(path, array)
        pinstage.save_file({"w": array[::-1]}, path)
        assert not is_initialised()
    """)


POOL = """
    use({gpu})
    stream, gpu, pool = new_stream(), DeviceArray(0), pinstage.Pool(4 << 20, device=0)
    array = pool.empty(4 << 20, "uint8", framework="np")
    array[:] = 1
    delay(stream), gpu.copy_from(array, stream)
    del array
    pool.empty(4 << 20, "uint8", framework="np")[:SIZE] = 2
    assert gpu.values(stream) == {{1}}
"""


def test_a_pool_waits_for_the_gpu_without_a_framework(run):
    run(POOL.format(gpu=0))


@needs_stand_in
def test_a_pool_waits_for_another_gpu_than_its_own(on_stand_in):
    on_stand_in(POOL.format(gpu=1))


def test_a_pools_array_keeps_its_named_stream_alive(run):
    run("""
        import weakref
        class Stream:
            pass
        use(0)
        stream = Stream()
        stream.ptr, alive = new_stream().value, weakref.ref(stream)
        array = pinstage.Pool().empty(9, "uint8", framework="np", stream=stream)
        del stream
        assert alive() is not None
        del array
        assert alive() is None
    """)


def test_the_version_and_the_stream_of_the_cuda_array_interface_are_heeded(run):
    run("""
        use(0)
        stream = new_stream()
        for interface in {"version": 0}, {"version": 2}, {"stream": stream.value}:
            array = DeviceArray(0, **interface)
            delay(stream), array.fill(1, stream)
            pinstage.write_from(path, array)
            assert set(path.read_bytes()) == {1}
        for interface, cause in ({"version": 4}, "version 4"), ({"stream": 0}, "stream=0"):
            for transfer in pinstage.write_from, pinstage.read_into:
                with pytest.raises(ValueError, match=cause):
                    transfer(path, DeviceArray(0, **interface))
        assert set(path.read_bytes()) == {1}
    """)


def test_arrays_on_two_streams_are_saved_after_both(run):
    run("""
        use(0)
        streams = {"a": new_stream(), "b": new_stream()}
        arrays = {name: DeviceArray(0, stream=stream.value) for name, stream in streams.items()}
        for value, (name, stream) in enumerate(streams.items(), 1):
            delay(stream), arrays[name].fill(value, stream)
            pinstage.save_file(arrays, path)
            assert set(pinstage.load_file(path, framework="np")[name]) == {value}
    """)


def test_a_stream_of_a_green_context_is_waited_for(run):
    run("""
        use(0)
        stream, context = new_green_stream()
        array, host = DeviceArray(0, stream=stream.value), pinned(0)
        play_cupy({0: stream})
        call("cuCtxSetCurrent", context)
        for value, source in enumerate([array, host], 1):
            delay(stream), array.fill(value, stream), array.copy_to(host, stream)
            pinstage.write_from(path, source)
            assert set(path.read_bytes()) == {value}
    """)
