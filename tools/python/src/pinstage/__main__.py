# SPDX-License-Identifier: MIT
"""python -m pinstage: runs an unchanged program under patch()."""

import argparse
import atexit
import builtins
import importlib.util
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType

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


def _run_module(name: str, sets_argv: bool) -> None:
    """Python itself calls this for -m. runpy's public functions take __main__ back as they end."""
    runpy._run_module_as_main(name, sets_argv)  # type: ignore[attr-defined]


def _run_script(path: str, module: ModuleType) -> None:
    """A script finds the modules beside it, and not those in the current directory."""
    has_directory = not (getattr(sys.flags, "safe_path", False) or sys.flags.isolated)
    if has_directory:
        del sys.path[0]
    if pkgutil.get_importer(path):  # It is a directory or a zip archive.
        sys.path.insert(0, path)
        _run_module("__main__", sets_argv=False)
        return
    if has_directory:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    kind = SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader
    loader = kind("__main__", path)
    module.__file__, module.__loader__ = path, loader
    if isinstance(loader, SourceFileLoader):  # Its exec_module() would write a __pycache__.
        exec(loader.source_to_code(loader.get_data(path), path), vars(module))
    else:
        loader.exec_module(module)


def main() -> None:
    """The program stays __main__ after its last line, since threads and exit handlers pickle."""
    options = _parse()
    report = patch()
    if options.report:
        atexit.register(print, report, file=sys.stderr)
    sys.argv = options.command
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    if options.is_module:
        _run_module(sys.argv[0], sets_argv=True)
    else:
        _run_script(os.path.join(os.getcwd(), sys.argv[0]), module)


if __name__ == "__main__":
    main()
