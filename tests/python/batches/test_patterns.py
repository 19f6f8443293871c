# SPDX-License-Identifier: MIT
"""Glob and brace patterns among a field's paths."""

import subprocess
from pathlib import Path

import pytest

from pinstage import Field, Loader


@pytest.fixture(autouse=True)
def in_a_directory_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    """Each file is one record, which holds the file's name."""
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name.ljust(32))


def names_of(paths, **options):
    with Loader(Field(paths, "uint8", 32, **options), framework="np") as loader:
        return [batch.tobytes().decode().strip() for batch in loader]


@pytest.mark.parametrize(
    "pattern",
    [
        "shard-{0008..0011}.bin",
        "{8..11}",
        "{3..0}",
        "{0..010..5}",
        "{val,train}/{b,a}{1..2}",
        "x{,y,{c,d{0..1}}}",
        "{kept}-{a,b}",
        "{{a,b}",
    ],
)
def test_braces_give_the_files_that_bash_names_in_its_order(pattern):
    names = subprocess.check_output(["bash", "-c", f"echo {pattern}"], text=True).split()
    make(*names, "another")
    assert names_of(pattern) == names


def test_wildcards_give_files_in_the_order_of_their_bytes():
    make("d/b", "d/a2", "d/a10", "d/B", "d/.hidden", "d/sub/c", "e/z")
    assert names_of("d/*") == ["d/B", "d/a10", "d/a2", "d/b"]
    assert names_of(Path("d/a?").absolute()) == ["d/a2"]
    assert names_of(b"**/[cz]") == ["d/sub/c", "e/z"]
    assert names_of(["{e,d}/[zb]", "d/B"], header_bytes=0) == ["e/z", "d/b", "d/B"]


def test_a_file_or_directory_that_has_such_a_name_wins():
    make("a[1]", "a1", "{b,c}", "b", "c", "[v]{1,2}/x", "v1/x", "v2/x")
    assert names_of(["a[1]", "{b,c}"]) == ["a[1]", "{b,c}"]
    assert names_of("[v]{1,2}/*") == ["[v]{1,2}/x"]


@pytest.mark.parametrize(
    ("pattern", "missing"),
    [("*.npy", "*.npy"), ("s{0..99999999999}", "s2"), ("{s,t}*", "t*"), ("no/*", "no/*")],
)
def test_a_pattern_or_an_alternative_that_matches_nothing_is_an_error(pattern, missing):
    make("s0", "s1")
    with pytest.raises(FileNotFoundError, match="No file matches") as caught:
        Field(["s0", pattern], "uint8")
    assert caught.value.filename == missing
    assert pattern in str(caught.value)
