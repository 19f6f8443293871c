# SPDX-License-Identifier: MIT
"""Races ways to run a model of 16 GB within 4 GB of a GPU.

usage: offload.py DIRECTORY [--device cpu|cuda] [--only NAME...] [--deadline SECONDS] ...

The model is a Llama with Gaussian BF16 weights, which is made on the device and saved in the
directory. Each contender has a process of its own, and its logits are compared with those of the
whole model on the device. "pinstage-file" keeps nothing in pinned memory, and reads the file in
every pass.

set-up  the seconds from the files to the end of the warm-up passes
pass    the median seconds of a forward pass after those
peak    the most device memory that PyTorch's allocator had handed out in a pass
device  all device memory in use at the end, beyond the context
GB/s    the weights' unpacked bytes that a pass brings to the device, over its time
"""

import argparse
import math
import multiprocessing
import os
import statistics
import tempfile
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch
import transformers

import pinstage
from offloaders import OFFLOADERS, Task
from shards import measure_link, synchronize

# The share of the limit that the weights may take. The rest is for activations and workspaces.
WEIGHTS_SHARE = 0.9


class Result(NamedTuple):
    setup_seconds: float
    pass_seconds: float
    peak_bytes: int
    device_bytes: int
    streamed_bytes: float  # This is NaN if the contender does not tell.
    difference: float  # This is the largest difference between two logits.
    note: str


def _configure(options: argparse.Namespace) -> Any:
    """The default width and depth give the shapes of Llama 3 with 8 billion parameters."""
    width = options.width
    return transformers.LlamaConfig(
        vocab_size=128256 * width // 4096,
        hidden_size=width,
        intermediate_size=width * 7 // 2,
        num_hidden_layers=options.layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        bos_token_id=1,
        eos_token_id=2,
        dtype=torch.bfloat16,
    )


def _run_pass(model: Any, ids: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    logits = model(ids, use_cache=False).logits
    synchronize(ids.device.type)
    return logits, time.perf_counter() - start


def _make_model(folder: str, options: argparse.Namespace) -> int:
    """Saves the model, and beside it the ids and the logits that it gives. Returns its size."""
    torch.manual_seed(0)
    config = _configure(options)
    with torch.device(options.device):
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        ids = torch.randint(config.vocab_size, (1, options.tokens))
    # A loaded model computes these on the CPU, which rounds in its own way.
    model.model.rotary_emb = type(model.model.rotary_emb)(config).to(options.device)
    logits, seconds = [_run_pass(model, ids) for _ in range(3)][-1]
    config.save_pretrained(folder)
    pinstage.save_file(model.state_dict(), f"{folder}/model.safetensors", {"format": "pt"})
    torch.save((ids.cpu(), logits.cpu()), f"{folder}/expected")
    size = sum(each.nbytes for each in model.parameters())
    print(f"a model of {size / 1e9:.2f} GB; resident, a pass takes {seconds:.3f} s", flush=True)
    return int(size)


def _free_bytes(device: str) -> int:
    return 0 if device == "cpu" else int(torch.cuda.mem_get_info()[0])


def _measure(name: str, task: Task, passes: int) -> Result:
    on_gpu = task.device != "cpu"
    ids, expected = torch.load(f"{task.folder}/expected")
    ids = ids.to(task.device)
    free, start = _free_bytes(task.device), time.perf_counter()
    with OFFLOADERS[name](task) as runner:
        for _ in range(runner.warm_up_passes):
            _run_pass(runner.model, ids)
        setup_seconds = time.perf_counter() - start
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        before = runner.count_streamed(0) if runner.count_streamed else math.nan
        times = [_run_pass(runner.model, ids)[1] for _ in range(passes - 1)]
        logits, seconds = _run_pass(runner.model, ids)
        after = runner.count_streamed(passes) if runner.count_streamed else math.nan
        return Result(
            setup_seconds,
            statistics.median([*times, seconds]),
            torch.cuda.max_memory_allocated() if on_gpu else 0,
            free - _free_bytes(task.device),
            (after - before) / passes,
            float((logits.cpu().float() - expected.float()).abs().max()),
            runner.describe(),
        )


def _serve(name: str, passes: int, pipe: Connection) -> None:
    """The process starts early, so that its imports are over when its turn comes."""
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    transformers.AutoModelForCausalLM, transformers.LlamaForCausalLM  # noqa: B018
    task = pipe.recv()
    try:
        pipe.send(tuple(_measure(name, task, passes)))
    except Exception as error:
        if not isinstance(error, (ImportError, NotImplementedError)):
            traceback.print_exc()
        pipe.send(f"{type(error).__name__}: {error}".splitlines()[0])


def _ask(pipe: Connection, task: Task, seconds: float) -> Result | str:
    try:
        if seconds > 0:
            pipe.send(task)
        answer = pipe.recv() if pipe.poll(max(seconds, 0)) else "it ran out of time"
    except (EOFError, OSError):
        return "its process ended"
    return answer if isinstance(answer, str) else Result(*answer)


def _print_row(name: str, result: Result | str, link: float) -> None:
    if isinstance(result, str):
        print(f"{name:14} no result: {result}", flush=True)
        return
    rate = result.streamed_bytes / result.pass_seconds
    logits = "the same" if result.difference == 0 else f"DIFFER by {result.difference:.3g}"
    print(
        f"{name:14} {result.setup_seconds:8.1f} {result.pass_seconds:7.3f} "
        f"{result.peak_bytes / 1e9:7.2f} {result.device_bytes / 1e9:9.2f} "
        f"{result.streamed_bytes / 1e9:11.2f} {rate / 1e9:6.1f} {rate / link:7.2f}  {logits}",
        flush=True,
    )
    if result.note:
        print(f"    {result.note}", flush=True)


def _race(folder: str, contenders: dict[str, Any], options: argparse.Namespace) -> bool:
    """Gives whether pinstage has run, with the same logits."""
    end = time.perf_counter() + options.deadline
    size = _make_model(folder, options)
    link = measure_link(options.device)
    if options.device != "cpu":
        torch.cuda.empty_cache()
    limit = options.limit_gb * 1e9 if options.limit_gb else size // 4 - size // 1000
    task, is_right = Task(folder, options.device, int(limit * WEIGHTS_SHARE)), True
    print(f"the limit is {limit / 1e9:.2f} GB, and the link gives {link / 1e9:.1f} GB/s")
    print(f"{'':14} set-up s  pass s peak GB device GB streamed GB   GB/s of link  logits")
    for name, (process, pipe) in contenders.items():
        result = _ask(pipe, task, min(end - time.perf_counter(), options.deadline / 2))
        process.kill()
        process.join()
        _print_row(name, result, link)
        if name.startswith("pinstage"):
            is_right &= not isinstance(result, str) and result.difference == 0
    return is_right


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Races ways to offload a model's weights.")
    parser.add_argument("directory", help="where the model is made, and removed again")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--only", nargs="+", choices=list(OFFLOADERS), default=list(OFFLOADERS))
    parser.add_argument("--width", type=int, default=4096, help="a multiple of 64")
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=64, help="the length of the prompt")
    parser.add_argument("--limit-gb", type=float, help="default: just under 1/4 of the model")
    parser.add_argument("--passes", type=int, default=5, help="how many are timed")
    parser.add_argument("--deadline", type=float, default=600, help="in seconds, for all")
    return parser.parse_args()


def main() -> None:
    options, context, contenders = _parse(), multiprocessing.get_context("spawn"), {}
    for name in options.only:
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(name, options.passes, theirs), daemon=True)
        process.start()
        theirs.close()
        contenders[name] = process, ours
    torch.set_grad_enabled(False)
    os.makedirs(options.directory, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.directory) as folder:
        if not _race(folder, contenders, options):
            raise SystemExit("pinstage failed, or gave other logits")


if __name__ == "__main__":
    main()
