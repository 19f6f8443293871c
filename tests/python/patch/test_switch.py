# SPDX-License-Identifier: MIT
"""Turning the patch on and off, its report, and python -m pinstage."""

import json
import subprocess
import sys

import pytest
import safetensors.torch
import torch

import pinstage
from support import python

BYTES = 8 << 20


@pytest.fixture
def archive(path):
    torch.save({"x": torch.ones(BYTES, dtype=torch.uint8)}, path)
    return path


def test_leaving_the_block_undoes_it_also_after_an_error(archive):
    def functions():
        return dict(vars(torch.nn.Module)), dict(vars(torch.serialization)), list(sys.meta_path)

    before = functions()
    with pytest.raises(ZeroDivisionError), pinstage.patch() as report:
        assert functions() != before
        torch.load(archive)
        raise ZeroDivisionError
    assert functions() == before
    torch.load(archive)
    pinstage.read_into(archive, torch.empty(9, dtype=torch.uint8), 0)
    assert report.bytes == BYTES
    assert report.seconds > 0
    assert "torch: 8.4 MB in 1 tensors" in str(report)


def test_patches_overlap_and_end_in_any_order(archive):
    original = torch.nn.Module.to
    first = pinstage.patch()
    torch.load(archive)
    second = pinstage.patch()
    torch.load(archive)
    first.undo()
    first.undo()
    torch.load(archive)
    second.undo()
    assert (first.bytes, second.bytes) == (2 * BYTES, 2 * BYTES)
    assert torch.nn.Module.to is original


def test_the_bytes_are_the_stored_ones_of_direct_calls_too(path):
    safetensors.torch.save_file({"x": torch.ones(100, dtype=torch.float16)}, path)
    with pinstage.patch() as report:
        pinstage.load_file(path, dtype=torch.float64)
        pinstage.save_file({"x": torch.ones(7)}, path)
    assert report.bytes == 200


@pytest.mark.parametrize("version", ["2.10.1", "3.0.0", "unreleased"])
def test_an_unknown_version_takes_its_own_path(archive, monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", version)
    with pinstage.patch() as report:
        assert torch.load(archive)["x"].sum() == BYTES
    assert report.bytes == 0
    assert [f"version {version} of torch is not known" in each for each in report.reasons] == [True]


def test_a_compiled_model_may_convert_its_modules():
    layer = torch.nn.Linear(2, 2)
    with pinstage.patch():
        run = torch.compile(lambda x: layer.to("cpu")(x), backend="eager")
        assert torch.equal(run(torch.ones(2)), layer(torch.ones(2)))


def test_it_imports_no_library_and_holds_for_those_that_come_later(archive):
    script = f"""
        import sys, pinstage
        with pinstage.patch() as report:
            assert "torch" not in sys.modules
            import torch
            from torch.serialization import _load as kept
            torch.load(sys.argv[1])
        assert report.bytes == {BYTES}
        assert type(torch.__loader__).__name__ == "SourceFileLoader"
        torch.serialization._load = kept
        before = pinstage._core.count_read_bytes()
        torch.load(sys.argv[1])
        assert pinstage._core.count_read_bytes() == before
    """
    python(script, archive)


def command(*arguments, **options):
    line = [sys.executable, "-m", "pinstage", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=300, **options)


def test_a_script_runs_as_python_would_run_it(tmp_path):
    (tmp_path / "beside.py").write_text("")
    script = tmp_path / "script.py"
    script.write_text(
        "import beside, json, pickle, sys\n"
        "class Own: pass\n"
        "pickle.dumps(Own())\n"
        "print(json.dumps([__name__, __file__, sys.argv, sys.path]))\n"
        "sys.exit(7)\n"
    )
    arguments = script, "--report", "--", "-m", "-h"
    expected = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    actual = command(*arguments)
    assert (actual.returncode, actual.stderr) == (7, "")
    assert json.loads(actual.stdout) == json.loads(expected.stdout)


@pytest.mark.parametrize("program", [["job/__main__.py"], ["job"], ["-m", "job"]])
def test_a_program_stays_the_main_module_until_python_ends(tmp_path, program):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "__main__.py").write_text(
        "import atexit, pickle, sys\n"
        "class Own: pass\n"
        "print(__file__, __package__, sys.path, [name for name in dir() if name[0] != '_'])\n"
        "atexit.register(lambda: print(sys.argv, pickle.dumps(Own())))\n"
    )
    expected = subprocess.check_output([sys.executable, *program], text=True, cwd=tmp_path)
    actual = command(*program, cwd=tmp_path)
    assert (actual.stdout, actual.stderr) == (expected, "")


def test_a_module_runs_patched_and_the_report_comes_on_request(archive, tmp_path):
    (tmp_path / "job.py").write_text("import sys, torch\ntorch.load(sys.argv[1])\n")
    process = command("--report", "-m", "job", archive, cwd=tmp_path)
    assert (process.returncode, process.stdout) == (0, "")
    assert "pinstage read 8.4 MB\n" in process.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "no program"), (["absent.py"], "cannot read"), (["-m", "absent"], "no module")],
)
def test_a_missing_program_gets_one_line(arguments, cause):
    process = command(*arguments)
    assert process.returncode == 2
    assert cause in process.stderr
    assert process.stderr.count("\n") == 1
