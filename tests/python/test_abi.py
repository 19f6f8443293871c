# SPDX-License-Identifier: MIT
"""What the binding repeats of the C headers, held against them."""

import ctypes
import re
import subprocess
from pathlib import Path

import pinstage
from pinstage import _library, _structs

INCLUDE = Path(__file__).parents[2] / "include"


def test_structs_and_constants_are_those_of_the_headers():
    claims = []
    for name, value in vars(_structs).items():
        if name.isupper() and isinstance(value, int):
            claims.append(f"PINSTAGE_{name} == {value}")
        if getattr(value, "__module__", "") == _structs.__name__ and hasattr(value, "_fields_"):
            struct = "struct pinstage" + re.sub("([A-Z])", r"_\1", name).lower()
            for field, kind in [] if name == "Sized" else value._fields_:
                claims.append(f"offsetof({struct}, {field}) == {getattr(value, field).offset}")
                claims.append(f"sizeof((({struct} *)0)->{field}) == {ctypes.sizeof(kind)}")
            if name != "Sized":
                claims.append(f"sizeof({struct}) == {ctypes.sizeof(value)}")
    assert len(claims) > 200
    source = "#include <pinstage.h>\n#include <stddef.h>\n"
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    command = ["cc", "-fsyntax-only", f"-I{INCLUDE}", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def kind_of(declaration):
    if re.fullmatch(r"const char \*\w*", declaration):
        return "s"
    kinds = {"void": "v", "int": "i", "int64_t": "t", "uint64_t": "u", "unsigned": "u"}
    return "p" if "*" in declaration else kinds[declaration.split()[0]]


def test_signatures_are_those_of_the_headers():
    headers = " ".join("".join(path.read_text() for path in INCLUDE.rglob("*.h")).split())
    for name, signature in _library.SIGNATURES.items():
        result, arguments = re.search(
            rf"PINSTAGE_API ([\w *]+?) ?pinstage_{name}\(([^)]*)\)", headers
        ).groups()
        declarations = [result] + ([] if arguments == "void" else arguments.split(", "))
        assert "".join(map(kind_of, declarations)) == signature, name


def test_the_version_is_that_of_the_headers():
    assert (
        f'PINSTAGE_VERSION "{pinstage.__version__}"' in (INCLUDE / "pinstage/common.h").read_text()
    )
