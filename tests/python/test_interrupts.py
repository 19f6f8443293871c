# SPDX-License-Identifier: MIT
"""Ctrl-C reaches the program as itself, and leaves nothing behind."""

import sys

import numpy as np
import pytest

import pinstage
from support import python

CALLS = """
    import os, random, signal, sys, time, warnings, numpy, pinstage
    os.chdir(sys.argv[1])
    array = numpy.ones(256, "f4")
    pinstage.save_file({name: array for name in "abcdefgh"}, "model")
    numpy.save("rows.npy", numpy.arange(64))
    pool = pinstage.Pool(device="cpu")

    def use_file():
        with pinstage.safe_open("model", "np") as file:
            file.get_tensor("a"), file.get_slice("b")[2:9], file.metadata(), file.keys()
            file["c"].read_into_async(array).wait()
            next(file.tensors(budget_bytes=4096))

    calls = [
        use_file,
        lambda: pinstage.load_file("model", framework="np", slices={"a": slice(3)}),
        lambda: pinstage.save_file({"a": array}, "saved"),
        lambda: pinstage.read_into("model", bytearray(9), 0),
        lambda: pinstage.read_into_async("model", array, 0).wait(),
        lambda: pinstage.write_from("written", array),
        lambda: pinstage.write_from_async("written", array),
        lambda: next(iter(pinstage.Loader("rows.npy", 8, framework="np", prefetch=2))),
        lambda: pool.empty(9, "bfloat16", framework="np"),
        lambda: pinstage.Pool(device="cpu").empty(9, "int8", framework="np"),
    ]
"""


def test_an_interrupt_at_any_moment_is_raised_and_leaks_nothing(tmp_path):
    script = """
    def interrupt(*_):
        global fired
        fired = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    warnings.filterwarnings("ignore", "a read that nobody waited for")
    random.seed(1)
    for call in calls:
        call()
    descriptors, lost = len(os.listdir("/proc/self/fd")), 0
    for call in calls * 40:
        fired = False
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(0.00001, 0.001))
            while not fired:
                call()
            time.sleep(0)  # A destructor cannot raise, so its interrupt waits for the next call.
            lost += 1
        except KeyboardInterrupt:
            pass
    print(lost, len(os.listdir("/proc/self/fd")) - descriptors, pool.used_bytes)
    """
    process = python(CALLS + script, tmp_path)
    assert (process.stdout, process.stderr) == ("0 0 0\n", "")


def test_dropping_an_object_runs_no_python_code(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(9))
    batches = iter(pinstage.Loader(tmp_path / "a.npy", framework="np"))
    tensors = pinstage.safe_open(tmp_path / "a.npy", "np").tensors()
    objects = [batches, next(batches), tensors, next(tensors)]
    objects.append(pinstage.Pool(device="cpu").empty(9, "int8", framework="np"))
    objects.append(pinstage.write_from_async(tmp_path / "b", b"bytes"))
    del batches, tensors
    events = []
    sys.setprofile(lambda frame, event, _: events.append((event, frame.f_code.co_name)))
    del objects
    sys.setprofile(None)
    assert [name for event, name in events if event == "call"] == []
    assert (tmp_path / "b").read_bytes() == b"bytes"


@pytest.mark.parametrize("dropper", ["drop()", "threading.Thread(target=drop).start()"])
def test_an_interrupt_inside_a_warning_reaches_the_main_thread(pipe, dropper):
    script = f"""
        import sys, threading, time, warnings, pinstage
        def interrupt(*_):
            raise KeyboardInterrupt
        def drop():
            pinstage.read_into_async(sys.argv[1], bytearray(4))
        warnings.showwarning = interrupt
        try:
            {dropper}
            for _ in range(2000):
                time.sleep(0.01)
        except KeyboardInterrupt:
            print("raised")
    """
    process = python(script, pipe[0])
    assert (process.stdout, process.stderr) == ("raised\n", "")


def test_an_interrupt_ends_the_wait_for_a_dropped_write_and_is_raised(pipe):
    script = """
        import signal, sys, time, pinstage
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        transfer = pinstage.write_from_async(sys.argv[1], bytes(4 << 20))
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            del transfer
            time.sleep(0)
        except KeyboardInterrupt:
            print("raised")
    """
    process = python(script, pipe[0])
    assert process.stdout == "raised\n"
    assert "a write that nobody waited for is not complete" in process.stderr


@pytest.mark.parametrize(
    "iterator",
    [
        "iter(pinstage.Loader('rows.npy', framework='np'))",
        "pinstage.safe_open('model', 'np').tensors(budget_bytes=64)",
    ],
    ids=["batches", "tensors"],
)
def test_an_interrupted_iterator_goes_on_and_loses_nothing(tmp_path, iterator):
    script = f"""
        import os, random, signal, sys, numpy, pinstage
        os.chdir(sys.argv[1])
        numpy.save("rows.npy", numpy.arange(2000))
        pinstage.save_file({{f"{{n:04}}": numpy.array(n) for n in range(2000)}}, "model")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(1)
        iterator, taken, interrupts = {iterator}, [], 0
        while len(taken) < 2000 and interrupts < 100_000:
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(0.00001, 0.002))
                for item in iterator:
                    taken += [item]
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupts += 1
        print([int(item[-1]) for item in taken] == list(range(2000)), interrupts > 0)
    """
    assert python(script, tmp_path).stdout == "True True\n"
