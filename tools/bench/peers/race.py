# SPDX-License-Identifier: MIT
"""Races pinstage against its peers. See race.py --help."""

import json
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import courses
import files
import report
import sampling
from contenders import CONDITIONS, SECTIONS, Contender, Variant
from options import parse
from sampling import Sample

# A copy of the archive would take as much of tmpfs again as that of the model.
FEWER_CONDITIONS = {"records": ("cached",), "archives": ("cached", "cold")}


class Start(NamedTuple):
    """A contender in a row."""

    section: str
    condition: str
    contender: Contender

    @property
    def key(self) -> str:
        return f"{self.section}/{self.condition}/{self.contender.name}"


def line_up(options: Namespace) -> list[list[Start]]:
    """Returns the rows in running order: cold last, so that a file is cached once in a round."""
    rows = [
        [Start(section, condition, c) for c in SECTIONS[section] if c.name in options.contenders]
        for condition in options.conditions
        for section in options.sections
        if condition in FEWER_CONDITIONS.get(section, CONDITIONS)
    ]
    return [row for row in rows if row]


def make_course(section: str, options: Namespace) -> courses.Course:
    if section == "records":
        return courses.Records(options.directory, options.records)
    if section == "raw":
        return courses.Raw(options.directory, options.layers)
    if section == "pretrained":
        return courses.Pretrained(options.directory, options.layers)
    if section == "archives":
        return courses.Archives(options.directory, options.layers)
    return courses.Models(options.directory, options.layers)


class Race:
    def __init__(self, options: Namespace, rows: list[list[Start]], device_name: str) -> None:
        self.options = options
        self.rows = rows
        self.machine = report.describe_machine(device_name, options.directory)
        sections = dict.fromkeys(row[0].section for row in rows)
        self.courses = {section: make_course(section, options) for section in sections}
        self.settings: dict[str, str] = dict(options.settings)
        self.versions: dict[str, str] = {}
        self.samples: list[Sample] = []

    def run(self, deadline: float) -> None:
        with closing(files.Conditions(self.options.tmpfs)) as conditions:
            for number, start in self._turns():
                for variant in self._variants(start):
                    if time.monotonic() > deadline:
                        return
                    self.samples.append(self._sample(start, variant, number, conditions))
                    if number == 1 or self.options.tune:
                        self.settings[start.key] = report.best_variant(self.samples, start.key)
                    print(report.sample_line(self.samples[-1]), flush=True)
                    self.save()

    def _turns(self) -> Iterator[tuple[int, Start]]:
        for number in range(1, self.options.rounds + 1):
            for row in self.rows:
                first = (number - 1) % len(row)
                yield from ((number, start) for start in row[first:] + row[:first])

    def _variants(self, start: Start) -> list[Variant]:
        variants = [v for v in start.contender.variants if start.condition in v.conditions]
        chosen = [v for v in variants if v.name == self.settings.get(start.key)]
        # What has failed or hung once gets no more of the machine's time.
        faults = [s for s in self.samples if report.key(s) == start.key and s["status"] != "ok"]
        out = {sample["variant"] for sample in faults}
        return [
            v for v in (variants if self.options.tune else chosen or variants) if v.name not in out
        ]

    def _sample(
        self, start: Start, variant: Variant, number: int, conditions: files.Conditions
    ) -> Sample:
        course, contender, options = self.courses[start.section], start.contender, self.options
        began = time.monotonic()
        try:
            path = conditions.arrange(course.path, start.condition)
            sample = sampling.take(
                course, contender, variant, path, options.device, options.timeout
            )
        except OSError as error:
            sample = {"status": "failed", "reason": str(error)}
        if "version" in sample:
            self.versions[contender.package] = sample.pop("version")
        return {
            "round": number,
            "section": start.section,
            "condition": start.condition,
            "contender": contender.name,
            "peer": contender.package != "pinstage",
            "variant": variant.name,
            "variant_settings": {**variant.arguments, **variant.environment},
            "bytes": course.size,
            "wall_seconds": time.monotonic() - began,
            **sample,
        }

    def save(self) -> dict[str, Any]:
        rows = sorted(self.rows, key=lambda row: list(SECTIONS).index(row[0].section))
        keys = [start.key for row in rows for start in row]
        results = {
            "machine": self.machine,
            "versions": self.versions,
            "method": report.METHOD,
            "bytes": {section: course.size for section, course in self.courses.items()},
            "rows": report.summarize(self.samples, self.settings, keys),
            "samples": self.samples,
        }
        partial = self.options.json.with_suffix(".partial")
        partial.write_text(json.dumps(results, indent=1) + "\n")
        partial.replace(self.options.json)
        return results


def finish(race: Race) -> None:
    results = race.save()
    print(f"\n{report.table(results)}", flush=True)
    try:
        import chart
    except ImportError as error:
        print(f"race.py: no chart was drawn: {error}", file=sys.stderr)
    else:
        chart.draw(results, race.options.chart)


def main() -> int:
    began = time.monotonic()
    options = parse()
    rows = line_up(options)
    if not rows:
        sys.exit("race.py: these sections, conditions and contenders leave nothing to measure")
    device = sampling.probe(options.device, options.timeout)
    if device["status"] != "ok":
        sys.exit(f"race.py: cannot use {options.device}: {device['reason']}")
    for directory in (options.directory, options.json.parent, options.chart.parent):
        directory.mkdir(parents=True, exist_ok=True)
    race = Race(options, rows, device["name"])
    print(f"files and checksums ready after {time.monotonic() - began:.0f} s", flush=True)
    # Being terminated must not leave a sample running, or gigabytes on tmpfs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        race.run(began + options.deadline)
    finally:
        finish(race)
    print(f"measured in {time.monotonic() - began:.0f} s: {options.json}, {options.chart}")
    return any(not sample["peer"] and sample["status"] != "ok" for sample in race.samples)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as failure:
        sys.exit(f"race.py: {failure}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
