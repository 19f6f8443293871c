# SPDX-License-Identifier: MIT
"""python -m pinstage: runs an unchanged program under patch()."""

import argparse
import atexit
import importlib.util
import os
import runpy
import sys

from . import patch

_EXAMPLES = """\
examples:
  python -m pinstage train.py --epochs 3
  python -m pinstage --report -m my_package.serve
"""


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m pinstage",
        usage="%(prog)s [--report] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Runs a program whose from_pretrained() and torch.load() read through "
        "pinstage. See pinstage-python(7).",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--report", action="store_true", help="at the end, say what was loaded and what was not")
    add("-m", dest="is_module", action="store_true", help="the program is a module")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.command:
        parser.exit(2, "pinstage: no program is given; name a script, or a module after -m\n")
    program = options.command[0]
    if options.is_module and not importlib.util.find_spec(program.partition(".")[0] or "-"):
        parser.exit(2, f"pinstage: there is no module {program!r}; check its name\n")
    if not options.is_module and not os.access(program, os.R_OK):
        parser.exit(2, f"pinstage: cannot read {program!r}; check its path, or use -m\n")
    return options


def _run_script(path: str) -> None:
    """A script finds the modules beside it, and not those in the current directory."""
    if not (getattr(sys.flags, "safe_path", False) or sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    runpy.run_path(path, run_name="__main__")


def main() -> None:
    options = _parse()
    report = patch()
    if options.report:
        atexit.register(print, report, file=sys.stderr)
    sys.argv = options.command
    if options.is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        _run_script(sys.argv[0])


if __name__ == "__main__":
    main()
