# SPDX-License-Identifier: MIT
"""Kills the example at random moments, and holds it against a run that is never killed.

usage: killer.py FOLDER KILLS

Importing PyTorch takes seconds, so each run is a fork of this process. Under torchrun each rank
does the same, and the forks of one run find each other through a file.
"""

import os
import random
import re
import runpy
import select
import signal
import sys
import time
import traceback
from pathlib import Path

import torch
import torch._dynamo  # noqa: F401 (An optimiser would import it in every run.)
import torch.distributed as dist
from states import same_state

import pinstage

EXAMPLE = Path(__file__).parents[3] / "tools/python/examples/train_and_resume.py"
RANK, WORLD = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
SAVE_EVERY = 2
FOLDER, KILLS = Path(sys.argv[1]), int(sys.argv[2])
runs = 0


def train(folder, options, count_steps):
    if WORLD > 1:
        dist.init_process_group("gloo", f"file://{FOLDER}/run-{runs}", rank=RANK, world_size=WORLD)
        dist.init_process_group = lambda backend: None
    fixed = f"--device cpu --save-every {SAVE_EVERY} --max-shard-bytes 9000 --steps {count_steps()}"
    sys.argv = [EXAMPLE.name, str(folder), *fixed.split(), *options]
    runpy.run_path(str(EXAMPLE), run_name="__main__")


def kill_later(child, output, steps, seconds):
    """Gives the output so far. Gloo can wait for ever for a dead rank, so the other is told."""
    text, killed = "", FOLDER / f"killed-{runs}"
    while text.count("loss") < steps and not killed.exists():
        if select.select([output], [], [], 0.1)[0]:
            if not (more := output.read(4096)):
                break
            text += more.decode()
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    killed.touch()
    return text


def run(folder, options, count_steps, lifetime=None):
    """Gives the loss of each step. A lifetime is so many steps, and then so many seconds."""
    global runs
    runs += 1
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.dup2(writing, 1)
        try:
            train(folder, options, count_steps)
            os._exit(0)
        except BaseException as error:
            has_lost_peer = WORLD > 1 and lifetime is not None and "gloo" in str(error).lower()
            if has_lost_peer:
                os.kill(os.getpid(), signal.SIGKILL)
            traceback.print_exc()
        os._exit(1)
    os.close(writing)
    with open(reading, "rb", buffering=0) as output:
        text = (kill_later(child, output, *lifetime) if lifetime else "") + output.read().decode()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == (0 if lifetime is None else -signal.SIGKILL), status
    return {int(step): loss for step, loss in re.findall(r"step (\d+): loss (\S+)\n", text)}


def check(name, options, kills):
    broken, unbroken = FOLDER / f"{name}-broken", FOLDER / f"{name}-unbroken"
    chance = random.Random(RANK)

    def saved_step():
        return pinstage.load_state(broken / "checkpoint", "cpu")["step"]

    def a_little_further():
        return (saved_step() if (broken / "checkpoint").exists() else 0) + 2 * SAVE_EVERY

    lifetimes = [(chance.randint(1, 5 * SAVE_EVERY), chance.uniform(0, 0.03)) for _ in range(kills)]
    losses = [run(broken, options, lambda: 10**9, lifetime) for lifetime in lifetimes]
    losses.append(run(broken, options, a_little_further))
    expected = run(unbroken, [*options, "--save-every", "1000000"], saved_step)
    reached = 0
    for each in filter(None, losses):
        assert each.items() <= expected.items()
        # A kill loses the steps since the save that it has hit, and those since the one before.
        assert min(each) > reached - 2 * SAVE_EVERY
        reached = max(reached, *each)
    if RANK == 0:
        same_state(*(pinstage.load_state(each / "checkpoint") for each in (broken, unbroken)))
        assert not list(broken.glob("**/.*pinstage*"))
        held = len(list(broken.rglob("state.json")))
        shards = [len(list(each.rglob("*.safetensors"))) for each in (broken, unbroken)]
        assert (held, shards[0]) == (2 if options else 1, held * shards[1])
        print(f"{name}: {kills} kills in {reached} steps", flush=True)


torch.set_num_threads(1)
check("alone", [], KILLS // 2)
check("series", ["--keep", "2"], KILLS - KILLS // 2)
