# SPDX-License-Identifier: MIT
"""A write is finished however its process exits, and one that fails holds on to nothing."""

import os
import subprocess
import sys
import textwrap

import pytest

from support import python

SIZE = 16 << 20

PRELUDE = f"""
import atexit, concurrent.futures, multiprocessing, os, sys, threading, time, warnings
warnings.simplefilter("ignore", DeprecationWarning)
kept = []

def write(*_):
    import pinstage
    kept.append(pinstage.write_from_async("out", b"x" * {SIZE}))

def write_late():
    import pinstage
    threading.Thread(target=lambda: (threading.main_thread().join(), write())).start()

def write_in_a_daemon_thread():
    thread = threading.Thread(target=lambda: (write(), ready.set(), time.sleep(99)), daemon=True)
    ready = threading.Event()
    thread.start()
    ready.wait()

def in_child(method, target):
    child = multiprocessing.get_context(method).Process(target=target)
    child.start()
    child.join()

def in_pool(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        pool.apply(write)

def in_executor():
    with concurrent.futures.ProcessPoolExecutor(1) as executor:
        executor.submit(write).result()

def in_plain_fork():
    import pinstage
    if not os.fork():
        write()
        sys.exit()
    os.wait()

def in_data_loader():
    import torch
    list(torch.utils.data.DataLoader([0], num_workers=1, worker_init_fn=write))

def after_a_write_of_the_parents():
    import pinstage
    kept.append(pinstage.write_from_async("other", b"x"))
    in_child("fork", write)
"""


@pytest.mark.parametrize(
    "main",
    [
        *(f"in_child({method!r}, write)" for method in ("fork", "forkserver", "spawn")),
        *(f"in_child({method!r}, write_late)" for method in ("fork", "forkserver", "spawn")),
        "in_child('fork', write_in_a_daemon_thread)",
        "in_pool('fork')",
        "in_pool('spawn')",
        "in_executor()",
        "in_plain_fork()",
        "in_data_loader()",
        "after_a_write_of_the_parents()",
        "write_late()",
        "atexit.register(write); import pinstage",
        "import pinstage; atexit.register(write)",
        "atexit.register(write_in_a_daemon_thread)"
        if sys.version_info < (3, 12)
        else "atexit.register(write)",
    ],
)
def test_a_write_is_finished_when_its_process_exits(tmp_path, main):
    (tmp_path / "main.py").write_text(f"{PRELUDE}\nif __name__ == '__main__':\n    {main}\n")
    process = subprocess.run(
        [sys.executable, "main.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert (tmp_path / "out").read_bytes() == b"x" * SIZE


def test_a_child_leaves_its_parents_write_alone(pipe):
    script = """
        import multiprocessing, os, sys, warnings, pinstage
        warnings.simplefilter("ignore", DeprecationWarning)
        transfer = pinstage.write_from_async(sys.argv[1], b"x" * (1 << 20))
        child = multiprocessing.get_context("fork").Process(target=transfer.cancel)
        child.start()
        child.join()
        if not os.fork():
            sys.exit()
        os.wait()
        with open(sys.argv[1], "rb") as pipe:
            print(transfer.done(), pipe.read(1 << 20) == b"x" * (1 << 20), transfer.wait())
    """
    process = python(script, pipe[0])
    assert (process.stdout, process.stderr) == ("False True None\n", "")


def test_a_workers_write_that_fails_is_warned_of():
    script = """
        import multiprocessing, pinstage
        def write():
            global kept
            kept = pinstage.write_from_async("/dev/full", bytes(9))
            while not kept.done():
                pass
        child = multiprocessing.get_context("fork").Process(target=write)
        child.start()
        child.join()
    """
    assert python(script).stderr.count("not complete: ") == 1


@pytest.mark.parametrize(
    "save",
    [
        "pinstage.save_file({'w': data}, path)",
        "pinstage.save_file({'__metadata__': data}, path)",
        "pinstage.write_from(path, data)",
        "(transfer := pinstage.write_from_async(path, data)).wait()",
        "(transfer := pinstage.write_from_async(path, data)).cancel(); transfer.wait()",
    ],
)
def test_a_failed_save_has_closed_its_draft_while_its_exception_lives(tmp_path, save):
    script = """
        import os, resource, signal, sys, pinstage
        path, data = sys.argv[1], bytes(4 << 20)
        pinstage.write_from(path, b"old")
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        try:
            SAVE
        except (OSError, ValueError):
            links = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
            print([link for link in links if link.startswith(os.path.dirname(path))])
    """
    script = textwrap.dedent(script).replace("SAVE", save)
    assert python(script, tmp_path / "file").stdout == "[]\n"
    assert os.listdir(tmp_path) == ["file"]
    assert (tmp_path / "file").read_bytes() == b"old"
