# SPDX-License-Identifier: MIT
"""Turns samples into rows of medians, and those into a table."""

import os
import platform
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import torch

import files
from sampling import Sample

Entry = dict[str, Any]

METHOD = """\
Figures are medians of n samples, each in a new process whose imports and CUDA context exist before
the timer starts. CPU s covers all threads and children. host MiB is the most, polled every 10 ms,
by which the machine's memory that is neither free nor page cache rose: pinned memory, page tables
and workers count; a file's pages do not, even if mapped or registered. anon MiB is the same for
anonymous and shared memory alone. Both need an otherwise idle machine. disk GB came from storage.\
"""

HEADINGS = " n   GB/s  least   most  CPU s host MiB anon MiB disk GB  against the best peers"
FIGURES = ("seconds", "cpu_seconds", "host_bytes", "anonymous_bytes", "disk_bytes")


def describe_machine(device_name: str, directory: Path) -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return {
        "device": device_name,
        "cpus": f"{len(os.sched_getaffinity(0))} x {models[0] if models else platform.machine()}",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "kernel": f"Linux {platform.release()}",
        "filesystem": files.filesystem(directory),
        "python": f"Python {platform.python_version()}",
        "torch": f"PyTorch {torch.__version__}",
    }


def key(sample: Sample) -> str:
    """Names a contender in a row: one variant is chosen for each such name."""
    return f"{sample['section']}/{sample['condition']}/{sample['contender']}"


def _rate(sample: Sample) -> float:
    return float(sample["bytes"] / sample["seconds"] / 1e9)


def _entry(samples: list[Sample]) -> Entry:
    """Sums up the samples of one variant. A single wrong result voids its figures."""
    entry = {name: samples[0][name] for name in ("contender", "variant", "peer")}
    good = [sample for sample in samples if sample["status"] == "ok"]
    wrong = [sample for sample in samples if sample["status"] == "wrong"]
    if wrong or not good:
        return entry | {name: (wrong or samples)[0][name] for name in ("status", "reason")}
    rates = [_rate(sample) for sample in good]
    entry |= {"status": "ok", "samples": len(good), "gb_per_s": median(rates)}
    entry |= {"least_gb_per_s": min(rates), "most_gb_per_s": max(rates)}
    return entry | {name: median(sample[name] for sample in good) for name in FIGURES}


def _entries(samples: list[Sample], name: str) -> dict[str, Entry]:
    variants: dict[str, list[Sample]] = {}
    for sample in samples:
        if key(sample) == name:
            variants.setdefault(sample["variant"], []).append(sample)
    return {variant: _entry(its_samples) for variant, its_samples in variants.items()}


def best_variant(samples: list[Sample], name: str) -> str:
    entries = _entries(samples, name)
    return max(entries, key=lambda variant: entries[variant].get("gb_per_s", 0))


def _add_ratios(entries: list[Entry]) -> None:
    ran = sorted((e for e in entries if e["status"] == "ok"), key=lambda e: -e["gb_per_s"])
    peers = {entry["contender"]: entry["gb_per_s"] for entry in ran if entry["peer"]}
    for entry in ran:
        if peers and not entry["peer"]:
            entry["ratios"] = {peer: entry["gb_per_s"] / rate for peer, rate in peers.items()}
            entry["ratio_to_best_peer"] = min(entry["ratios"].values())


def summarize(samples: list[Sample], settings: dict[str, str], names: Iterable[str]) -> list[Entry]:
    """Returns a row for each section and condition, with the chosen variant of each contender."""
    rows: dict[tuple[str, str], list[Entry]] = {}
    for name in names:
        section, condition, contender = name.split("/")
        missing = {"contender": contender, "status": "skipped", "reason": "the race ended first"}
        entry = _entries(samples, name).get(settings.get(name, ""), missing)
        rows.setdefault((section, condition), []).append(entry)
    for entries in rows.values():
        _add_ratios(entries)
    return [{"section": s, "condition": c, "entries": entries} for (s, c), entries in rows.items()]


def sample_line(sample: Sample) -> str:
    start = f"{sample['round']} {key(sample):<35} {sample['variant']:<14}"
    if sample["status"] != "ok":
        return f"{start} {sample['status']}: {sample['reason']}"
    return f"{start} {_rate(sample):6.2f} GB/s {sample['cpu_seconds']:5.1f} CPU s"


def _entry_line(entry: Entry) -> str:
    start = f"  {entry['contender']:<21}{entry.get('variant', ''):<15}"
    if entry["status"] != "ok":
        return f"{start}{entry['status']}: {entry['reason']}"
    ratios = [f"{ratio:.2f}x {peer}" for peer, ratio in entry.get("ratios", {}).items()]
    return (
        f"{start}{entry['samples']:2}{entry['gb_per_s']:7.2f}{entry['least_gb_per_s']:7.2f}"
        f"{entry['most_gb_per_s']:7.2f}{entry['cpu_seconds']:7.2f}"
        f"{entry['host_bytes'] / 2**20:9.0f}{entry['anonymous_bytes'] / 2**20:9.0f}"
        f"{entry['disk_bytes'] / 1e9:8.2f}  {', '.join(ratios[:2])}"
    ).rstrip()


def _unlisted_faults(results: dict[str, Any]) -> list[str]:
    """Those that the rows do not show, because another variant or another round went well."""
    shown = {entry.get("reason") for row in results["rows"] for entry in row["entries"]}
    faults = [sample for sample in results["samples"] if sample["status"] != "ok"]
    return [f"round {sample_line(sample)}" for sample in faults if sample["reason"] not in shown]


def table(results: dict[str, Any]) -> str:
    lines = [
        ", ".join(results["machine"].values()),
        ", ".join(f"{name} {version}" for name, version in results["versions"].items()),
        "",
        f"{'':<23}{'variant':<15}{HEADINGS}",
    ]
    for row in results["rows"]:
        size = results["bytes"][row["section"]]
        lines.append(f"{row['section']}, {row['condition']}, {size / 1e9:.2f} GB")
        lines += map(_entry_line, row["entries"])
    return "\n".join([*lines, *_unlisted_faults(results), "", METHOD])
