# SPDX-License-Identifier: MIT
"""The example resumes bit for bit, whenever it is killed. $PINSTAGE_TEST_KILLS says how often."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

KILLS = os.environ.get("PINSTAGE_TEST_KILLS", "8")
TORCHRUN = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"


@pytest.mark.parametrize("launcher", ["", TORCHRUN], ids=["alone", "two ranks"])
def test_a_run_that_is_killed_at_random_moments_ends_as_an_unbroken_one(tmp_path, launcher):
    process = subprocess.run(
        [sys.executable, *launcher.split(), Path(__file__).with_name("killer.py"), tmp_path, KILLS],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300 + 10 * int(KILLS),
    )
    assert process.returncode == 0, process.stderr
    print(process.stdout)
    assert process.stdout.count(" kills in ") == 2
