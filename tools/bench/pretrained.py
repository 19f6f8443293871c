# SPDX-License-Identifier: MIT
"""Measures from_pretrained() and torch.load(), with and without pinstage.patch().

The models are made in DIRECTORY from configurations, 24 GB in all, and are read from the page
cache. Each part runs in a process of its own. The exit status is 1 if one failed, or gave another
result with the patch than without. On the CPU the weights are cast, since they would stay mapped.
"""

import argparse
import contextlib
import cProfile
import functools
import gc
import multiprocessing
import pstats
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import safetensors.torch
import torch
import transformers
from transformers import PreTrainedModel, Qwen3ForCausalLM, Qwen3MoeForCausalLM

import pinstage

# Qwen3-4B, and a mixture with 15,360 matrices of experts.
DENSE = {
    "vocab_size": 151936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
EXPERTS = {
    "vocab_size": 32000,
    "hidden_size": 1024,
    "moe_intermediate_size": 256,
    "num_hidden_layers": 40,
    "num_attention_heads": 16,
    "num_experts": 128,
}
TINY = {"vocab_size": 50000, "hidden_size": 64, "intermediate_size": 64, "head_dim": 8}
TINY_EXPERTS = {"moe_intermediate_size": 16}


class Timing(NamedTuple):
    """The first call of a process also sets pinstage up, so it stands apart from the median."""

    first: float
    median: float


def summarize(samples: list[float]) -> Timing:
    return Timing(samples[0], statistics.median(samples[1:] or samples))


def require(holds: bool, subject: str) -> None:
    print(f"  {subject}: {'equal' if holds else 'DIFFERENT'}")
    if not holds:
        sys.exit(1)


def are_equal(actual: dict[str, Any], expected: dict[str, Any]) -> bool:
    return actual.keys() == expected.keys() and all(
        (actual[name].dtype, actual[name].device) == (tensor.dtype, tensor.device)
        and torch.equal(actual[name], tensor)
        for name, tensor in expected.items()
    )


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.device = options, options.device
        self.is_gpu = self.device != "cpu"
        self.dtype = torch.bfloat16 if self.is_gpu else torch.float32
        self.size = 0  # of the present model's files

    def clock(self) -> float:
        if self.is_gpu:
            torch.cuda.synchronize(self.device)
        return time.perf_counter()

    def release_memory(self) -> None:
        gc.collect()
        if self.is_gpu:
            torch.cuda.init()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self.device)

    def time(self, call: Callable[[], Any], rounds: int) -> tuple[Timing, Any]:
        """Gives the last result too. Every round has to get its memory from the driver."""
        samples, result = [], None
        for _ in range(rounds):
            result = None
            self.release_memory()
            start = self.clock()
            result = call()
            samples.append(self.clock() - start)
        return summarize(samples), result

    def show(self, label: str, timing: Timing) -> None:
        rate = self.size / timing.median / 1e9
        print(f"  {label:<36}{timing.median:7.3f} s{rate:7.1f} GB/s   first {timing.first:.3f} s")

    def make(self, name: str, kind: Any, sizes: dict[str, Any]) -> Path:
        path: Path = self.options.directory / (f"tiny-{name}" if self.options.tiny else name)
        if not path.exists():
            with torch.device(self.device):
                config = kind.config_class(**sizes | (TINY if self.options.tiny else {}))
                model = kind._from_config(config, dtype=torch.bfloat16)
            model.save_pretrained(path.with_suffix(".partial"))
            path.with_suffix(".partial").rename(path)
        self.size = 0
        for file in path.glob("*.safetensors"):
            self.size += file.stat().st_size
            read_through(file)
        print(f"{name}: {len(pinstage.safe_open(path)):,} tensors, {self.size / 1e9:.2f} GB")
        return path

    @contextlib.contextmanager
    def timing_weights(self, samples: list[float]) -> Iterator[None]:
        """The weights' time runs from opening their files until the model has them all."""
        original = PreTrainedModel._load_pretrained_model

        def timed(*args: Any, **kwargs: Any) -> Any:
            start = self.clock()
            result = original(*args, **kwargs)
            samples.append(self.clock() - start)
            return result

        with mock.patch.object(PreTrainedModel, "_load_pretrained_model", staticmethod(timed)):
            yield

    def time_model(self, label: str, load: Any, rounds: int) -> tuple[float, float, Any]:
        """Gives the seconds of the weights and of the whole call, and the model."""
        samples: list[float] = []
        self.release_memory()
        before = torch.cuda.memory_reserved(self.device) if self.is_gpu else 0
        with self.timing_weights(samples):
            whole, model = self.time(load, rounds)
        self.show(f"{label}, the weights", summarize(samples))
        self.show(f"{label}, the whole call", whole)
        if self.is_gpu:
            extra = torch.cuda.max_memory_reserved(self.device) - before - self.size
            print(f"  {label}, peak reserved on the device: the model and {extra / 2**20:.0f} MiB")
        return summarize(samples).median, whole.median, model

    def profile(self, call: Callable[[], Any]) -> None:
        self.release_memory()
        with pinstage.patch(), cProfile.Profile() as profile:
            call()
        pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(40)

    def time_load_file(self, label: str, path: Path) -> tuple[float, dict[str, Any]]:
        load = functools.partial(pinstage.load_file, path, self.device, dtype=self.dtype)
        timing, tensors = self.time(load, self.options.rounds)
        self.show(label, timing)
        return timing.median, tensors

    def race_model(self, kind: Any, path: Path) -> None:
        load = functools.partial(
            kind.from_pretrained, path, device_map=self.device, dtype=self.dtype
        )
        with pinstage.patch() as report:
            weights, whole, model = self.time_model("patched", load, self.options.rounds)
        direct = self.time_load_file("load_file", path)[0]
        print(f"  the weights take {weights / direct:.2f} times as long as load_file")
        own_weights, own_whole, own_model = self.time_model("unpatched", load, 2)
        print(f"  faster: the weights {own_weights / weights:.1f}x, whole {own_whole / whole:.1f}x")
        print(*(f"  {reason}\n" for reason in report.reasons), sep="", end="")
        if self.options.profile:
            self.profile(load)
        require(are_equal(model.state_dict(), own_model.state_dict()), "weights")
        tokens = torch.arange(16, device=self.device)[None]
        with torch.no_grad():
            require(torch.equal(model(tokens).logits, own_model(tokens).logits), "logits")

    def dense(self) -> None:
        self.race_model(Qwen3ForCausalLM, self.make("dense", Qwen3ForCausalLM, DENSE))

    def experts(self) -> None:
        sizes = EXPERTS | (TINY_EXPERTS if self.options.tiny else {})
        self.race_model(Qwen3MoeForCausalLM, self.make("experts", Qwen3MoeForCausalLM, sizes))

    def archive(self) -> None:
        source = self.make("dense", Qwen3ForCausalLM, DENSE)
        path = source.with_suffix(".pt")
        if not path.exists():
            weights = safetensors.torch.load_file(source / "model.safetensors")
            torch.save(weights, path.with_suffix(".partial-pt"))
            path.with_suffix(".partial-pt").rename(path)
        read_through(path)
        load = functools.partial(torch.load, path, map_location=self.device)
        with pinstage.patch():
            timing, tensors = self.time(load, self.options.rounds)
        self.show("torch.load, patched", timing)
        self.show("torch.load, unpatched", self.time(load, 1)[0])
        timing, own_tensors = self.time(functools.partial(load, mmap=True), 1)
        self.show("torch.load(mmap=True), unpatched", timing)
        require(are_equal(tensors, own_tensors), "tensors of torch.load")
        direct, expected = self.time_load_file("load_file of safetensors", source)
        seconds, tensors = self.time_load_file("load_file of .pt", path)
        print(f"  .pt loads at {direct / seconds:.2f} of the rate of safetensors")
        require(are_equal(tensors, expected), "tensors of load_file")


def read_through(path: Path) -> None:
    """The second read of a page moves it between the kernel's lists, which nobody is to pay for."""
    buffer = torch.empty(min(path.stat().st_size, 1 << 28), dtype=torch.uint8).numpy().data
    for _ in range(2):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


PARTS = {"dense": Bench.dense, "experts": Bench.experts, "archive": Bench.archive}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("directory", type=Path, metavar="DIRECTORY")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="(all)")
    add("--device", default="cuda:0", help="cuda:N or cpu (cuda:0)")
    add("--rounds", type=int, default=4, choices=range(1, 100), metavar="N", help="(4)")
    add("--timeout", type=float, default=100, metavar="SECONDS", help="for one part (100)")
    add("--tiny", action="store_true", help="use models of a few MB, with as many tensors")
    add("--profile", action="store_true", help="print a profile of each patched from_pretrained()")
    return parser.parse_args()


def run_part(name: str, options: argparse.Namespace) -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    transformers.logging.disable_progress_bar()
    # A full collection of all that the imports made would take as long as a fast load.
    gc.freeze()
    PARTS[name](Bench(options))


def main() -> int:
    options = parse()
    options.directory.mkdir(parents=True, exist_ok=True)
    print(f"PyTorch {torch.__version__}, transformers {transformers.__version__}, {options.device}")
    has_failed = False
    for name in options.parts:
        # An import may have woken CUDA, which a forked child could then not use.
        child = multiprocessing.get_context("spawn").Process(target=run_part, args=(name, options))
        start = time.monotonic()
        child.start()
        child.join(options.timeout)
        child.kill()
        child.join()
        outcome = f"FAILED with status {child.exitcode}" if child.exitcode else "ended"
        print(f"  {name} {outcome} after {time.monotonic() - start:.0f} s")
        has_failed |= bool(child.exitcode)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
