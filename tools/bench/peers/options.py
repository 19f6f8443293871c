# SPDX-License-Identifier: MIT
"""The command line of race.py."""

import argparse
import json
import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from contenders import CONDITIONS, SECTIONS

DESCRIPTION = """\
Races pinstage against its peers, which requirements.txt names. The files hold random bytes, 20 GB
in all, and are made in DIRECTORY if they are not there. The first round tries each variant of a
peer's settings, and later rounds only its best. The exit status is 1 if pinstage did not run or
gave a wrong result.
"""

EXAMPLES = """\
examples:
  race.py /data/race
  race.py /data/race --tune --rounds 1 --json tuning.json
  race.py /data/race --settings tuning.json --sections models --conditions cached,tmpfs
  race.py /data/race --device cpu --layers 1 --records 20000
"""


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _some_of(known: list[str], text: str) -> list[str]:
    chosen = text.lower().split(",")
    for name in chosen:
        if name not in map(str.lower, known):
            raise argparse.ArgumentTypeError(f"there is no '{name}'; use {', '.join(known)}")
    return [name for name in known if name.lower() in chosen]


def _settings(text: str) -> dict[str, str]:
    try:
        results = json.loads(Path(text).read_text())
        # A variant that only ever failed was not chosen for its speed.
        return {
            f"{row['section']}/{row['condition']}/{entry['contender']}": entry["variant"]
            for row in results["rows"]
            for entry in row["entries"]
            if entry["status"] == "ok"
        }
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise argparse.ArgumentTypeError(f"{text} holds no results of a race: {error}") from error


def _device(text: str) -> str:
    if text != "cpu" and not (text.startswith("cuda:") and text[5:].isdecimal()):
        raise argparse.ArgumentTypeError(f"'{text}' is neither cpu nor cuda:N")
    return text


def _add_list(parser: argparse.ArgumentParser, flag: str, names: Iterable[str]) -> None:
    known = list(dict.fromkeys(names))
    text = f"some of {', '.join(known)} (all)"
    parser.add_argument(
        flag, type=partial(_some_of, known), default=known, metavar="A,B", help=text
    )


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=DESCRIPTION,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("directory", type=Path, metavar="DIRECTORY", help="on the disk that is to be measured")
    _add_list(parser, "--sections", SECTIONS)
    _add_list(parser, "--conditions", CONDITIONS)
    _add_list(parser, "--contenders", (each.name for group in SECTIONS.values() for each in group))
    add("--rounds", type=_positive, default=3, metavar="N", help="samples for a median (3)")
    add("--layers", type=_positive, default=36, metavar="N", help="of the model (36: 8 GB)")
    add("--records", type=_positive, default=1 << 20, metavar="N", help="of 4 KiB (1048576)")
    add("--device", type=_device, default="cuda:0", help="cuda:N or cpu (cuda:0)")
    add("--tmpfs", type=Path, default=Path("/dev/shm"), metavar="DIR", help="for a copy (/dev/shm)")
    add("--deadline", type=float, default=math.inf, metavar="SECONDS", help="start no sample later")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for one sample (60)")
    add("--json", type=Path, metavar="FILE", help="the results (DIRECTORY/results.json)")
    add("--chart", type=Path, metavar="FILE", help="the chart (the results' name, with .svg)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--tune", action="store_true", help="try every variant in every round")
    add(
        "--settings", type=_settings, default={}, metavar="FILE", help="use these results' variants"
    )
    options = parser.parse_args()
    options.json = options.json or options.directory / "results.json"
    options.chart = options.chart or options.json.with_suffix(".svg")
    return options
