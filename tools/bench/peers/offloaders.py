# SPDX-License-Identifier: MIT
"""The ways to run a Llama that does not fit its device, each as its documentation advises."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import transformers

import pinstage


class Task(NamedTuple):
    folder: str
    device: str
    budget_bytes: int  # The weights may take so much of the device.


class Runner(NamedTuple):
    model: Any
    # Gives the weights' bytes that so many passes have brought to the device, if that is known.
    count_streamed: Callable[[int], int] | None
    warm_up_passes: int = 2
    describe: Callable[[], str] = str


def _load(task: Task, **options: Any) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(task.folder, **options)


@contextlib.contextmanager
def _pinstage(task: Task, host_bytes: int | None) -> Iterator[Runner]:
    config = transformers.AutoConfig.from_pretrained(task.folder)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
    with pinstage.offload(
        model,
        task.folder,
        device=task.device,
        budget_bytes=task.budget_bytes,
        host_bytes=host_bytes,
    ) as running:
        yield Runner(
            model,
            lambda _: running.stats.from_host_bytes + running.stats.from_file_bytes,
            describe=lambda: str(running.stats),
        )


@contextlib.contextmanager
def _accelerate(task: Task) -> Iterator[Runner]:
    """On the CPU the only place left for the other weights is the disk."""
    memory: dict[int | str, int] = {"cpu": task.budget_bytes}
    if task.device != "cpu":
        memory = {0: task.budget_bytes, "cpu": 1 << 50}
    with tempfile.TemporaryDirectory(dir=task.folder) as spill:
        model = _load(task, device_map="auto", max_memory=memory, offload_folder=spill)
        streamed = sum(each.nbytes for each in model.parameters() if each.is_meta)
        yield Runner(model, lambda passes: passes * streamed, 1)


@contextlib.contextmanager
def _diffusers(task: Task) -> Iterator[Runner]:
    """Group offloading has no budget, and keeps nothing resident. It prefetches on a stream."""
    from diffusers.hooks import apply_group_offloading

    model, on_gpu = _load(task), task.device != "cpu"
    streamed = sum(each.nbytes for each in model.parameters())
    model.model.rotary_emb.to(task.device)
    apply_group_offloading(
        model,
        onload_device=torch.device(task.device),
        offload_type="leaf_level",
        non_blocking=on_gpu,
        use_stream=on_gpu,
        record_stream=on_gpu,
    )
    yield Runner(model, lambda passes: passes * streamed)


@contextlib.contextmanager
def _flextensor(task: Task) -> Iterator[Runner]:
    import flextensor

    if task.device == "cpu":
        raise NotImplementedError("it needs a GPU")
    config = flextensor.OffloadConfig(
        include_patterns=["model.embed_tokens", "model.layers.*", "model.norm", "lm_head"],
        max_gpu_mem_fraction=task.budget_bytes / torch.cuda.mem_get_info()[1],
        min_blocks=2,
        profiling_iters=2,
    )
    model, manager = flextensor.offload(_load(task), config), flextensor.get_offload_manager()
    passes = manager.iters_before_inference + 1
    yield Runner(model, None, passes, lambda: str(manager.get_gpu_memory_usage()))


OFFLOADERS: dict[str, Callable[[Task], contextlib.AbstractContextManager[Runner]]] = {
    "pinstage": lambda task: _pinstage(task, None),
    "pinstage-file": lambda task: _pinstage(task, 0),
    "accelerate": _accelerate,
    "diffusers": _diffusers,
    "flextensor": _flextensor,
}
