# SPDX-License-Identifier: MIT
"""Trains a small network with a checkpoint every few steps, and resumes bit for bit.

    python train_and_resume.py run --steps 1000
    torchrun --nproc-per-node 2 train_and_resume.py run --steps 1000

Kill the program at any moment and run it again: from its last checkpoint on, it prints the losses
of an unbroken run. It makes its own data, in the folder that it is given.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import pinstage


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the data and the checkpoints go")
    parser.add_argument("--steps", type=int, default=1000, help="the step after which to stop")
    parser.add_argument("--save-every", type=int, default=5, metavar="STEPS")
    parser.add_argument("--keep", type=int, help="how many checkpoints to hold, as a series")
    parser.add_argument("--max-shard-bytes", type=int)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return parser.parse_args()


def make_data(folder: Path) -> list[Path]:
    """Every rank writes the same bytes, and a file appears only when it is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    points = torch.randn(1000, 16, generator=torch.Generator().manual_seed(0))
    paths = [folder / "points.npy", folder / "classes.npy"]
    for path, array in zip(paths, (points, points[:, :4].argmax(1)), strict=True):
        if not path.exists():
            pinstage.write_from(path, array)
    if dist.is_initialized():
        dist.barrier()
    return paths


def gather_random_states(device: str) -> list[Any]:
    """These are the only part of the state in which the ranks differ."""
    own = torch.get_rng_state() if device == "cpu" else torch.cuda.get_rng_state()
    if not dist.is_initialized():
        return [own]
    states: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(states, own)
    return states


def resume(path: Path, parts: dict[str, Any], rank: int, device: str) -> int:
    try:
        state = pinstage.load_state(path)
    except FileNotFoundError:
        return 0
    for name, part in parts.items():
        part.load_state_dict(state[name])
    (torch if device == "cpu" else torch.cuda).set_rng_state(state["random"][rank])
    return int(state["step"])


def train(options: argparse.Namespace, rank: int) -> None:
    device, checkpoint = options.device, options.folder / "checkpoint"
    torch.manual_seed(rank)
    loader = pinstage.Loader(
        tuple(make_data(options.folder)), 32, shuffle=True, drop_last=True, device=device
    )
    layers = nn.Linear(16, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Dropout(), nn.Linear(128, 4)
    model = nn.Sequential(*layers).to(device)
    network = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
    average = torch.optim.swa_utils.AveragedModel(model)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 50)
    parts = dict(loader=loader, model=model, average=average, adam=optimizer, schedule=schedule)

    step, save = resume(checkpoint, parts, rank, device), None
    while step < options.steps:
        for points, classes in loader:
            step += 1
            loss = nn.functional.cross_entropy(network(points), classes)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()  # This waits until the last checkpoint has left the GPU.
            schedule.step()
            average.update_parameters(model)
            print(f"rank {rank}, step {step}: loss {loss.item()!r}", flush=True)
            if step % options.save_every == 0 or step == options.steps:
                state = {name: part.state_dict() for name, part in parts.items()}
                state |= {"step": step, "random": gather_random_states(device)}
                if rank == 0:
                    save = pinstage.save_state_async(
                        state,
                        checkpoint,
                        optimizer=optimizer,
                        keep=options.keep,
                        max_shard_bytes=options.max_shard_bytes,
                    )
            if step == options.steps:
                break
    if save:
        save.wait()


def main() -> None:
    options = parse_arguments()
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # The arithmetic must repeat too.
    if "RANK" not in os.environ:
        train(options, 0)
        return
    if options.device != "cpu":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("gloo" if options.device == "cpu" else "nccl")
    train(options, dist.get_rank())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
