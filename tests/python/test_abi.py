# SPDX-License-Identifier: MIT
"""The extension module, held against its stubs and the C headers."""

import ast
from pathlib import Path

import pinstage
from pinstage import _core

ROOT = Path(__file__).parents[2]
INCLUDE = ROOT / "include"


def test_the_stubs_declare_what_the_extension_has():
    declared = set()
    for stub in (ROOT / "tools/python/src/pinstage/_core").glob("*.pyi"):
        for node in ast.parse(stub.read_text()).body:
            if isinstance(node, ast.AnnAssign) and node.value is None:
                declared.add(node.target.id)
            elif isinstance(node, (ast.FunctionDef, ast.ClassDef)) and not node.decorator_list:
                declared.add(node.name)
    assert declared == {name for name in vars(_core) if not name.startswith("_")}


def test_the_version_is_that_of_the_headers():
    assert (
        f'PINSTAGE_VERSION "{pinstage.__version__}"' in (INCLUDE / "pinstage/common.h").read_text()
    )
