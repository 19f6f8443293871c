# SPDX-License-Identifier: MIT
"""Saves in the background: their two moments, their memory, and their failures."""

import asyncio
import contextlib
import errno
import json
import os
import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from states import describe, listing, same_state
from torch import nn

import pinstage
from pinstage._checkpoint import staging
from pinstage._checkpoint.save import _StateJob
from support import HAS_GPU, needs_gpu, python

DEVICE = "cuda" if HAS_GPU else "cpu"
MIB = 1 << 20
STAND_IN = os.environ.get("PINSTAGE_TEST_STAND_IN", "")


def make_tensors(count=3, size=MIB):
    return {f"t{n}": torch.randn(size // 4, device=DEVICE) for n in range(count)}


@contextlib.contextmanager
def held(monkeypatch, method):
    """Stops a save's thread before that method of its job."""
    go, original = threading.Event(), getattr(_StateJob, method)
    monkeypatch.setattr(_StateJob, method, lambda *given: go.wait() and original(*given))
    try:
        yield go
    finally:
        go.set()


@contextlib.contextmanager
def room_for(size):
    """Python ignores SIGXFSZ, so a write past the size fails, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("budget", [None, 0, MIB])
def test_the_state_may_change_once_it_is_reusable_whatever_the_budget(path, monkeypatch, budget):
    state = make_tensors() | {"list": [1]}
    expected = describe(state)
    with held(monkeypatch, "wait_written"):
        save = pinstage.save_state_async(state, path, max_shard_bytes=MIB, max_pinned_bytes=budget)
        state["list"].append(2)
        save.wait_reusable()
        for name in "t0", "t1", "t2":
            state[name].zero_()
        with pytest.raises(TimeoutError):
            save.wait(0)
        assert not save.done() and not path.exists()
    asyncio.run(asyncio.wait_for(save, None))
    assert describe(pinstage.load_state(path)) == expected


def test_the_pinned_memory_is_kept_for_the_next_save_within_its_budget(tmp_path):
    script = """
        import sys, numpy, pinstage
        def resident_after_a_save(budget):
            pinstage.save_state_async(state, sys.argv[1], max_pinned_bytes=budget).wait()
            return int(open("/proc/self/statm").read().split()[1]) * 4096 / 2**20
        pinstage.configure(threads=1)
        state = numpy.ones(48 << 20, "uint8")
        base = resident_after_a_save(0)
        print(*(resident_after_a_save(each) - base for each in (None, None, 16 << 20, 0)))
    """
    grown = [float(each) for each in python(script, tmp_path / "c").stdout.split()]
    assert grown == pytest.approx([48, 48, 16, 0], abs=6)


def test_first_saves_on_two_threads_pin_one_budget(tmp_path, monkeypatch):
    tensors, create, calls = make_tensors(), staging._create_pool, []
    both = threading.Barrier(2, timeout=0.2)

    def create_slowly(*arguments):
        calls.append(arguments)
        with contextlib.suppress(threading.BrokenBarrierError):
            both.wait()
        return create(*arguments)

    monkeypatch.setattr(staging, "_kept", None)
    monkeypatch.setattr(staging, "_create_pool", create_slowly)
    paths = [tmp_path / "a", tmp_path / "b"]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda path: pinstage.save_file_async(tensors, path).wait(), paths))
    assert len(calls) == 1
    for path in paths:
        same_state(pinstage.load_file(path, DEVICE), tensors)


def test_a_state_that_cannot_be_pinned_whole_is_saved_all_the_same(path, monkeypatch):
    state, create, reserves = make_tensors(), staging.core.create_save_pool, []

    def refuse_reserves(device, budget, reserve):
        reserves.append(reserve)
        if reserve:
            raise MemoryError
        return create(device, budget, reserve)

    monkeypatch.setattr(staging, "_kept", None)
    monkeypatch.setattr(staging.core, "create_save_pool", refuse_reserves)
    pinstage.save_state_async(state, path, max_pinned_bytes=2 * MIB).wait()
    assert reserves == [2 * MIB, 0]
    same_state(pinstage.load_state(path), state)


@pytest.mark.parametrize("pack", [False, True])
def test_a_state_may_outgrow_the_first_saves_memory_and_its_budget(path, monkeypatch, pack):
    monkeypatch.setattr(staging, "_kept", None)
    for count in 1, 2, 5:
        state = make_tensors(count)
        pinstage.save_state_async(state, path, max_pinned_bytes=3 * MIB, pack=pack).wait()
        same_state(pinstage.load_state(path), state)


def test_a_tensor_that_changes_too_early_fails_the_save(path, monkeypatch):
    state = make_tensors()
    with held(monkeypatch, "wait_reusable"):
        save = pinstage.save_state_async(state, path)
        state["t1"].add_(1)
    with pytest.raises(RuntimeError, match=r"state\['t1'\]: it was changed"):
        save.wait_reusable()
    assert not path.exists()


def make_training(width):
    model = nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width)).to(DEVICE)
    optimizer, average = torch.optim.Adam(model.parameters()), torch.zeros(width, width)
    average = average.to(DEVICE)

    def pass_through():
        average.add_(1)
        model(torch.randn(4, width, device=DEVICE)).square().sum().backward()

    pass_through(), optimizer.step()
    return [model.state_dict(), optimizer.state_dict(), average], optimizer, pass_through


def test_with_an_optimizer_only_its_step_waits(path, monkeypatch):
    state, optimizer, pass_through = make_training(8)
    expected = describe(state)
    with held(monkeypatch, "wait_reusable"):
        save = pinstage.save_state_async(state, path, optimizer=[optimizer])
        pass_through()
        make_training(2)
        step = threading.Thread(target=optimizer.step)
        step.start(), step.join(0.05)
        assert step.is_alive()
    step.join(), save.wait()
    assert describe(pinstage.load_state(path)) == expected != describe(state)


@pytest.mark.parametrize("budget", [None, 0])
def test_with_an_optimizer_the_checkpoint_is_of_one_moment(path, budget):
    state, optimizer, pass_through = make_training(4096 if HAS_GPU else 1024)
    for _ in range(3):
        expected = describe(state)
        options = {"optimizer": optimizer, "max_pinned_bytes": budget, "max_shard_bytes": MIB}
        pinstage.save_state_async(state, path, **options)
        pass_through(), optimizer.step()
        assert describe(pinstage.load_state(path)) == expected


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_parameter_that_no_step_changes_is_copied_before_the_call_returns(path, momentum):
    names = "teacher", "codebook", "trained"
    model = nn.ParameterDict({name: torch.zeros(MIB, device=DEVICE) for name in names})
    model["teacher"].requires_grad_(False)
    optimizer = torch.optim.SGD(model.parameters(), momentum=momentum)
    model["trained"].sum().backward(), optimizer.step()
    if momentum:
        optimizer.zero_grad()
    state = {name: model[name] for name in reversed(names)}
    expected = describe(state)
    save = pinstage.save_state_async(state, path, optimizer=optimizer, max_pinned_bytes=0)
    model["teacher"].data.add_(1), model["codebook"].data.add_(1)
    save.wait()
    assert describe(pinstage.load_state(path)) == expected
    assert "-00002-of-00002" in max(os.listdir(path))  # The trained one is in the later shard.


@needs_gpu
def test_the_copy_follows_the_work_that_is_queued_and_not_that_which_comes_later(path):
    tensor, pinned = torch.zeros(MIB, device="cuda"), torch.zeros(MIB).pin_memory()
    pinstage.save_state_async(tensor, path).wait()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        pinned.copy_(tensor.fill_(1), non_blocking=True)
        pinstage.save_state(pinned, path)
        assert pinstage.load_state(path).eq(1).all()
        torch.cuda._sleep(200_000_000)
        save = pinstage.save_state_async(tensor.fill_(2), path)
        torch.cuda._sleep(2_000_000_000)
        save.wait_reusable()
        assert not torch.cuda.current_stream().query()
    assert pinstage.load_state(path).eq(2).all()


@pytest.mark.parametrize("keep", [None, 1])
def test_a_failure_is_raised_once_by_a_wait_or_the_next_save_and_the_old_state_stays(path, keep):
    old, state = make_tensors(size=8), {"small": torch.ones(9), "large": torch.ones(MIB)}
    options = {"keep": keep, "max_shard_bytes": 1}
    pinstage.save_state(old, path, **options)
    before = listing(path)
    with room_for(MIB):
        with pytest.raises(OSError, match="File too large"):
            pinstage.save_state(state, path, **options)
        with pytest.raises(OSError, match="File too large"):
            pinstage.save_state("a large manifest" * MIB, path, **options)
        save = pinstage.save_state_async(state, path, **options)
        for _ in range(2):
            with pytest.raises(OSError, match="File too large"):
                save.wait()
        pinstage.save_state_async(state, path, **options)
        same_state(pinstage.load_state(path), old)
    with pytest.raises(OSError, match="File too large"):
        pinstage.save_state(old, path.with_name("other"))
    assert listing(path) == before
    pinstage.save_state(state, path, **options)
    same_state(pinstage.load_state(path), state)


@pytest.mark.parametrize("keep", [None, 1])
def test_a_program_may_write_into_the_folder_during_the_first_save(path, monkeypatch, keep):
    state = make_tensors(size=8)
    with held(monkeypatch, "wait_written"):
        save = pinstage.save_state_async(state, path, keep=keep)
        path.mkdir()
        (path / "config.json").write_text("{}")
    save.wait()
    same_state(pinstage.load_state(path), state)
    assert listing(path)["config.json"] == b"{}" and os.listdir(path.parent) == [path.name]


def test_a_cancelled_save_leaves_nothing(tmp_path, path, monkeypatch):
    def never_end(job, timeout_ns):
        raise TimeoutError

    monkeypatch.setattr(_StateJob, "wait_written", never_end)
    save = pinstage.save_state_async(make_tensors(), path, keep=2, max_shard_bytes=1)
    save.cancel()
    assert listing(tmp_path) == {}
    with pytest.raises(OSError) as caught:
        save.wait()
    assert caught.value.errno == errno.ECANCELED


def test_more_shards_than_descriptors(path):
    script = """
        import resource, sys, numpy, pinstage
        resource.setrlimit(resource.RLIMIT_NOFILE, (340, 340))
        state = [numpy.full(2, n) for n in range(350)]
        pinstage.save_state_async(state, sys.argv[1], max_shard_bytes=1)
        assert numpy.array_equal(pinstage.load_state(sys.argv[1]), state)
    """
    python(script, path)
    assert len(os.listdir(path)) == 351


def test_a_save_ends_at_exit_or_in_a_worker_and_a_failure_is_warned_of(tmp_path):
    script = """
        import atexit, multiprocessing, os, resource, sys, numpy, pinstage
        os.chdir(sys.argv[1])
        state = numpy.arange(1 << 20)
        def save(path):
            return pinstage.save_state_async(state, path) and None
        save("parent")
        context = multiprocessing.get_context("fork")
        with context.Pool(1) as pool:
            pool.apply(save, ["daemon"])
        worker = context.Process(target=save, args=["worker"])
        worker.start(), worker.join()
        atexit.register(save, "late")
        save("dropped")
    """
    assert "pinstage" not in python(script, tmp_path).stderr
    for name in "parent", "daemon", "worker", "late", "dropped":
        same_state(pinstage.load_state(tmp_path / name), np.arange(1 << 20))
    failing = """
        import resource, sys, numpy, pinstage
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        pinstage.save_state_async(numpy.arange(9999), sys.argv[1])
    """
    assert "a save that nobody waited for has failed" in python(failing, tmp_path / "full").stderr


@pytest.mark.parametrize("limit", [None, 2 * MIB])
@pytest.mark.parametrize("pack", [False, True])
def test_save_file_async_writes_what_save_file_does(tmp_path, limit, pack):
    tensors = make_tensors() | {"host": torch.arange(12).view(3, 1, 4)[:, :, 1:3]}
    for name in "waited", "background":
        (tmp_path / name).mkdir()
    options = {"metadata": {"format": "pt"}, "max_shard_bytes": limit, "pack": pack}
    pinstage.save_file(tensors, tmp_path / "waited/model.safetensors", **options)
    loaded = pinstage.load_file(tmp_path / "waited")
    assert all(torch.equal(loaded[name], tensor.cpu()) for name, tensor in tensors.items())
    assert (sum(map(len, listing(tmp_path / "waited").values())) < 3 * MIB) == pack
    save = pinstage.save_file_async(tensors, tmp_path / "background/model.safetensors", **options)
    save.wait_reusable()
    tensors["t2"].zero_()
    save.wait()
    assert listing(tmp_path / "background") == listing(tmp_path / "waited")


@pytest.mark.skipif(
    not os.path.exists(f"{STAND_IN}/libcuda.so.1"), reason="needs the stand-in for the CUDA driver"
)
@pytest.mark.parametrize("limit", ["None", "1"])
def test_a_file_is_copied_from_a_gpu_behind_its_stream_and_before_the_change(tmp_path, limit):
    script = f"""
        import os, sys, pinstage, driver
        driver.use(0)
        stream, path = driver.new_stream(), sys.argv[1] + "/model.safetensors"
        arrays = dict((name, driver.DeviceArray(1, stream=stream.value)) for name in "ab")
        pinstage.save_file_async(arrays, path, max_shard_bytes={limit}).wait()
        release = driver.hold(stream)
        arrays["b"].fill(2, stream)
        save = pinstage.save_file_async(arrays | dict(c=b"3"), path, max_shard_bytes={limit})
        release(), save.wait_reusable()
        arrays["b"].fill(4, stream), save.wait()
        os._exit(0)
    """
    places = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    python(script, tmp_path, LD_LIBRARY_PATH=STAND_IN, PYTHONPATH=places)
    loaded = pinstage.load_file(tmp_path)
    assert [loaded[name].unique().tolist() for name in "abc"] == [[1], [2], [ord("3")]]


def test_saves_of_files_and_shards_to_one_path_land_in_order(tmp_path):
    path, saves = tmp_path / "model.safetensors", []
    for limit in None, 1, 1, 9 * MIB, None, 1:
        tensors = make_tensors()
        saves.append(pinstage.save_file_async(tensors, path, max_shard_bytes=limit))
    for save in saves:
        save.wait()
    same_state(pinstage.load_file(tmp_path, DEVICE), tensors)
    before = listing(tmp_path)
    with room_for(4096), pytest.raises(OSError, match="File too large"):
        pinstage.save_file(make_tensors(), path, max_shard_bytes=1)
    with pytest.raises(ValueError, match="give a path such as model.safetensors"):
        pinstage.save_file(tensors, tmp_path / "model.bin", max_shard_bytes=1)
    assert listing(tmp_path) == before and len(before) == 4


def test_transformers_reads_shards_also_where_they_have_replaced_others(tmp_path):
    import transformers

    config = transformers.BertConfig(
        vocab_size=9, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    transformers.BertModel(config).save_pretrained(tmp_path)
    for limit in 2000, 2000, 1 << 30:
        state = transformers.BertModel(config).state_dict()
        path = tmp_path / "model.safetensors"
        pinstage.save_file(state, path, {"format": "pt"}, max_shard_bytes=limit)
        same_state(transformers.BertModel.from_pretrained(tmp_path).state_dict(), state)
        for index in tmp_path.glob("*.index.json"):
            total = json.loads(index.read_text())["metadata"]["total_size"]
            shards = map(safetensors.torch.load_file, tmp_path.glob("*.safetensors"))
            assert total == sum(tensor.nbytes for shard in shards for tensor in shard.values())
    assert sorted(os.listdir(tmp_path)) == ["config.json", "model.safetensors"]
