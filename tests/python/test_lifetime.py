# SPDX-License-Identifier: MIT
"""Signals, threads, fork and exit, each in a process of its own where it needs one."""

import gc
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pinstage
from support import noise, python, same


def test_it_imports_no_framework_and_works_without_one(path):
    script = """
        import sys
        sys.modules.update(torch=None, numpy=None, cupy=None)
        import pinstage
        pinstage.save_file({"w": b"abc"}, sys.argv[1])
        try:
            pinstage.load_file(sys.argv[1])
        except ImportError as error:
            print(error)
        pinstage.read_into(sys.argv[1], target := bytearray(3), 64)
        print(target.decode())
    """
    error, values = python(script, path).stdout.splitlines()
    assert "torch" in error and "framework" in error
    assert values == "abc"


def test_other_threads_run_while_it_waits(pipe):
    feeder, target = threading.Timer(0.1, os.write, (pipe[1], b"late")), bytearray(4)
    feeder.start()
    pinstage.read_into(pipe[0], target)
    feeder.join()
    assert target == b"late"


def test_ctrl_c_ends_a_wait_and_the_read_with_it(pipe):
    script = """
        import os, signal, sys, threading, pinstage
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            pinstage.read_into(sys.argv[1], target := bytearray(4))
        except KeyboardInterrupt:
            with open(sys.argv[1], "r+b", buffering=0) as pipe:
                pipe.write(b"late")
                print(pipe.read(4), bytes(target))
    """
    assert python(script, pipe[0]).stdout == "b'late' b'\\x00\\x00\\x00\\x00'\n"


def test_a_transfer_keeps_its_array_until_it_ends_and_no_longer(pipe):
    class Cyclic(np.ndarray):
        pass

    target = Cyclic(4, "uint8")
    transfer, alive = pinstage.read_into_async(pipe[0], target), weakref.ref(target)
    cycle = [transfer]
    cycle.append(cycle)
    del target, transfer
    gc.collect()
    assert alive() is not None
    del cycle
    with pytest.warns(RuntimeWarning, match="a read that nobody waited for.*cancel"):
        gc.collect()
    assert alive() is None


def test_a_finalizer_can_use_a_loader_of_the_same_cycle(tmp_path):
    def batches(loader):
        try:
            yield from loader
        finally:
            states.append(loader.state_dict())

    np.save(tmp_path / "a.npy", np.arange(9))
    loader = pinstage.Loader(tmp_path / "a.npy")
    cycle = [batches(loader)]
    cycle.append(cycle)
    next(cycle[0])
    states = [loader.state_dict()]
    del loader, cycle
    gc.collect()
    assert states == [states[0]] * 2


def test_a_write_is_finished_when_a_child_of_multiprocessing_ends(path):
    script = """
        import multiprocessing, sys, pinstage
        def write():
            global kept
            kept = pinstage.write_from_async(sys.argv[1], bytes(20 << 20))
        child = multiprocessing.get_context("fork").Process(target=write)
        child.start()
        child.join()
    """
    python(script, path)
    assert path.stat().st_size == 20 << 20


def test_a_dropped_write_is_finished_and_warns_if_it_fails(path):
    values = noise(2_000_000)
    pinstage.write_from_async(path, values.copy())
    assert path.read_bytes() == values.tobytes()
    with pytest.warns(RuntimeWarning, match="No space left"):
        transfer = pinstage.write_from_async("/dev/full", values)
        while not transfer.done():
            pass
        del transfer


def test_exit_with_work_in_flight_is_clean_and_finishes_writes(place, pipe, tmp_path):
    script = """
        import sys, threading, time, numpy, pinstage
        pipe, directory, framework, device = sys.argv[1:]
        numpy.save(f"{directory}/a.npy", numpy.ones((20_000, 1000), "uint8"))
        options = {"framework": framework, "device": device}
        ones = pinstage.load_file(directory, **options)["a"]
        stalled = pinstage.read_into_async(pipe, pinstage.load_file(directory, **options)["a"])
        batches = iter(pinstage.Loader(f"{directory}/a.npy", 16, **options))
        kept = next(batches), pinstage.Pool(device=device).empty(9, "int8", framework="np")
        def wait():
            try:
                pinstage.read_into(pipe, bytearray(9))
            except OSError:
                pass
        threading.Thread(target=wait, daemon=True).start()
        time.sleep(0.05)
        writing = pinstage.write_from_async(f"{directory}/out", ones)
    """
    assert python(script, pipe[0], tmp_path, place.framework, place.device).stderr == ""
    assert (tmp_path / "out").read_bytes() == b"\1" * 20_000_000


def test_a_child_can_use_only_its_parents_catalogue_and_arrays(pipe, tmp_path):
    script = """
        import os, sys, warnings, numpy, pinstage
        warnings.simplefilter("ignore", DeprecationWarning)
        pipe, path = sys.argv[1:]
        numpy.save(path, numpy.arange(4))
        loader, file = pinstage.Loader(path, 4, framework="np"), pinstage.safe_open(path, "np")
        lazy, pool = file["a"], pinstage.Pool(device="cpu")
        block = pool.empty(4, "int64", framework="np")
        transfer = pinstage.read_into_async(pipe, target := bytearray(4))
        if not os.fork():
            take = lambda: pool.empty(9, "int8", framework="np")
            for use in loader.__iter__, transfer.wait, pool.trim, take:
                try:
                    use()
                except RuntimeError as error:
                    print("fork()" in str(error))
            pinstage.read_into(path, block)
            print(file.keys(), lazy.read(), block)
            del block
            print(pinstage.load_file(path, framework="np")["a"])
            sys.exit()
        print(os.wait()[1], flush=True)
        pinstage.write_from(pipe, b"late")
        transfer.wait()
        print(target.decode(), next(iter(loader)))
    """
    process, values = python(script, pipe[0], tmp_path / "a.npy"), "[0 1 2 3]"
    assert process.stdout == "True\n" * 4 + f"['a'] {values} {values}\n{values}\n0\nlate {values}\n"
    assert process.stderr == ""


def test_threads_share_a_file_while_the_queues_are_replaced(place, path):
    tensors = {str(number): noise(100_000) for number in range(8)}
    pinstage.save_file(tensors, path)
    file = pinstage.safe_open(path, **place.options)

    def work(name):
        for turn in range(10):
            if name == "0" and turn % 3 == 0:
                pinstage.configure()
            same(place.get(file.get_tensor(name)), tensors[name])

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, tensors))


def test_bad_settings_are_refused_at_once():
    with pytest.raises(ValueError, match="too small"):
        pinstage.configure(max_pinned_bytes=5)


def test_no_descriptor_is_left_behind(tmp_path):
    def work():
        np.save(tmp_path / "a.npy", noise((9, 9)))
        pinstage.save_file(pinstage.load_file(tmp_path / "a.npy"), tmp_path / "b")
        list(pinstage.Loader(tmp_path / "a.npy"))
        transfer = pinstage.read_into_async(tmp_path / "b", noise((9, 9)))
        transfer.wait()
        return transfer

    work()
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    ended = [work() for _ in range(5)]
    assert len(os.listdir("/proc/self/fd")) == before
    assert all(transfer.done() for transfer in ended)
