# SPDX-License-Identifier: MIT
"""Saves and loads sharded states on several CPU ranks, and fails unless all is right.

usage: python dcp_ranks.py DIRECTORY KILLS

Importing PyTorch takes seconds, so the ranks are forked after that.
"""

import datetime
import itertools
import os
import random
import signal
import sys
import tempfile
import time
import traceback

import torch
import torch._dynamo  # Each rank would import it at its first DTensor.
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard

from pinstage.dcp import Reader, Stager, Writer

SHAPES = {"rows": (101, 70), "columns": (33, 50), "cube": (5, 7, 9), "tiny": (1, 2), "all": (8,)}
SAVED = {"rows": 0, "columns": 1, "cube": 2, "tiny": 0, "all": None}
TURNED = {"rows": 1, "columns": 0, "cube": 1, "tiny": 1, "all": 0}


def make_state(step, axes, mesh, dtype=torch.float32):
    """Each rank cuts its own part out of tensors that depend only on the step."""
    random_numbers, state = torch.Generator().manual_seed(step), {"step": step}
    for name, axis in axes.items():
        local = whole = torch.randn(SHAPES[name], generator=random_numbers).to(dtype)
        if axis is not None:
            size = whole.shape[axis]
            share = -(-size // mesh.size())
            start = min(share * dist.get_rank(), size)
            local = whole.narrow(axis, start, min(share, size - start)).contiguous()
        placement = Replicate() if axis is None else Shard(axis)
        layout = {"shape": whole.shape, "stride": whole.stride()}
        state[name] = DTensor.from_local(local, mesh, [placement], **layout)
    return state


def check_loads(reader, axes, mesh, dtype=torch.float32):
    """Gives the step, which all the tensors are of."""
    state = make_state(1 << 30, axes, mesh, dtype)
    dcp.load(state, storage_reader=reader)
    expected = make_state(state["step"], axes, mesh, dtype)
    for name in axes:
        assert torch.equal(state[name].to_local(), expected[name].to_local()), name
    return state["step"]


def start_ranks(count, work):
    store, ranks = tempfile.mkdtemp(dir="."), []
    for rank in range(count):
        ranks.append(os.fork())
        if ranks[-1]:
            continue
        try:
            dist.init_process_group(
                "gloo",
                store=dist.FileStore(f"{store}/store", count),
                rank=rank,
                world_size=count,
                timeout=datetime.timedelta(seconds=120),
            )
            work(init_device_mesh("cpu", (count,)))
            dist.barrier()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return ranks


def run_ranks(count, work):
    assert [os.waitpid(rank, 0)[1] for rank in start_ranks(count, work)] == [0] * count


def save_in_every_way(mesh):
    safetensors = dcp.FileSystemWriter("3", serialization_format=SerializationFormat.SAFETENSORS)
    for step, writer in enumerate([Writer("1"), dcp.FileSystemWriter("2"), safetensors], 1):
        dcp.save(make_state(step, SAVED, mesh), storage_writer=writer)
    state = make_state(4, SAVED, mesh)
    state["all"] = state["all"].redistribute(mesh, [Shard(0)])
    state["all"] = state["all"].redistribute(mesh, [Replicate()], async_op=True)
    future = dcp.async_save(state, storage_writer=Writer("4"), async_stager=Stager())
    state["rows"].to_local().zero_()
    future.result()

    class FailsOnOneRank(Writer):
        def write_data(self, plan, planner):
            assert dist.get_rank() == 0
            return super().write_data(plan, planner)

    try:
        dcp.save(make_state(5, SAVED, mesh), storage_writer=FailsOnOneRank("1"))
    except dcp.CheckpointException as error:
        assert list(error.failures) == [1]


def load_in_every_way(mesh):
    for step, axes in itertools.product((1, 2, 3, 4), (SAVED, TURNED)):
        assert check_loads(Reader(str(step)), axes, mesh) == step
        assert check_loads(Reader(str(step)), axes, mesh, torch.bfloat16) == step
    for step in 1, 4:
        assert check_loads(dcp.FileSystemReader(str(step)), TURNED, mesh) == step


def kill_while_saving(delay):
    """Each run checks the checkpoint that the last has left, and then saves until it is killed."""
    ready, tell = os.pipe()

    def resume_and_save(mesh):
        first = check_loads(Reader("1"), TURNED, mesh)
        for step in itertools.count(first + 1):
            dcp.save(make_state(step, SAVED, mesh), storage_writer=Writer("1"))
            if dist.get_rank() == 0 and step == first + 1:
                assert len(os.listdir("1")) == 3, os.listdir("1")
                os.write(tell, b"!")

    ranks = start_ranks(2, resume_and_save)
    os.close(tell)
    assert os.read(ready, 1) == b"!"
    os.close(ready)
    time.sleep(delay)
    for rank in ranks:
        os.kill(rank, signal.SIGKILL)
    for rank in ranks:
        os.waitpid(rank, 0)


def check_last(mesh):
    assert check_loads(dcp.FileSystemReader("1"), SAVED, mesh) > int(sys.argv[2])


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    run_ranks(2, save_in_every_way)
    run_ranks(3, load_in_every_way)
    moments = random.Random(0)
    for _ in range(int(sys.argv[2])):
        kill_while_saving(moments.uniform(0, 0.1))
    run_ranks(1, check_last)
