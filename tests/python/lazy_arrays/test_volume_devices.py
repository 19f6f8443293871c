# SPDX-License-Identifier: MIT
"""Chunked arrays on the back ends that PyTorch does not reach here.

The command takes Zarr arrays to every device and into every kind of memory. A process with the
stand-in for the CUDA driver takes a table of chunks to device memory.
"""

import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from boxes import EFFORT, native, random_box
from zarr_arrays import KINDS, write_random

from support import noise, python, same

STAND_IN = Path(os.environ.get("PINSTAGE_TEST_STAND_IN", "/nonexistent"))
COMMAND = Path(os.path.normpath(STAND_IN / "../../pinstage"))

needs_stand_in = pytest.mark.skipif(
    not (STAND_IN / "libcuda.so.1").exists(), reason="needs the stand-in for the CUDA driver"
)


@pytest.fixture(params=["host", "opencl", "cuda", pytest.param("stand-in", marks=needs_stand_in)])
def load(request):
    """Runs pinstage load on a device, and gives the process."""
    if not COMMAND.exists():
        pytest.skip("needs the command of the build that PINSTAGE_TEST_STAND_IN is in")
    device, environment = request.param, dict(os.environ)
    if device == "stand-in":
        search = f"{STAND_IN}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
        device, environment["LD_LIBRARY_PATH"] = "cuda", search

    def run(*arguments):
        command = [COMMAND, "load", "--quiet", "--device", device, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)

    if (trial := run(__file__)).returncode and request.param in ("opencl", "cuda"):
        pytest.skip(trial.stderr.strip())
    run.kinds = ["linear", "pitched"] + ["image"] * (device != "host")
    return run


def test_random_boxes_arrive_in_every_kind_of_memory(load, tmp_path):
    for case in range(9 * EFFORT):
        random, path = np.random.default_rng([7, case]), tmp_path / str(case)
        into, rank = load.kinds[case // 3 % len(load.kinds)], 2 + case % 2
        expected = write_random(random, path, KINDS[case % 3], rank, ["u1", "i2", "u2", "f4"])
        box, out = random_box(random, expected.shape), tmp_path / f"{case}.npy"
        slices = ",".join(f"{part.start}:{part.stop}" for part in box)
        cast = ["--cast", "F32"] if case % 4 == 3 else []
        process = load(path, "--slice", slices, "--into", into, "--out", out, *cast)
        assert process.returncode == 0, process.stderr
        same(np.load(out), expected[box].astype("float32") if cast else native(expected[box]))


@needs_stand_in
def test_boxes_of_a_table_of_chunks_arrive_on_the_stand_in(path):
    with h5py.File(path, "w") as file:
        values = noise((20, 30, 40), "int16").astype(">i2")
        options = {"chunks": (6, 7, 9), "shuffle": True, "compression": 1, "fillvalue": -7}
        file.create_dataset("data", values.shape, values.dtype, **options)[:13] = values[:13]
    script = """
        import os, sys, driver, h5py, numpy as np, pinstage
        driver.use(0)
        stream, random = driver.new_stream(), np.random.default_rng(0)
        dataset = h5py.File(sys.argv[1])["data"]
        array, host = pinstage.Array(dataset, framework="np"), driver.pinned(0)
        for dtype in ["<i2", "<f4"] * 10:
            box = tuple(slice(at, at + 10) for at in random.integers(0, dataset.shape))
            expected = dataset[box].astype(dtype)
            target = driver.DeviceArray(0, stream=stream.value, shape=expected.shape, typestr=dtype)
            array[box].read_into(target, cast=True)
            target.copy_to(host, stream)
            driver.call("cuStreamSynchronize", stream)
            assert bytes(host) == expected.tobytes().ljust(driver.SIZE, b"\\0"), box
        os._exit(0)
    """
    search = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    python(script, path, LD_LIBRARY_PATH=str(STAND_IN), PYTHONPATH=search)
