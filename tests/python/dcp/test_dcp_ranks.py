# SPDX-License-Identifier: MIT
"""Checkpoints of several ranks. PINSTAGE_TEST_KILLS is how often a job is killed as it saves."""

import os
import subprocess
import sys
from pathlib import Path


def test_two_ranks_write_three_read_and_a_killed_job_resumes(tmp_path):
    script, kills = Path(__file__).with_name("dcp_ranks.py"), os.getenv("PINSTAGE_TEST_KILLS", "3")
    process = subprocess.run(
        [sys.executable, script, tmp_path, kills],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert process.returncode == 0, process.stderr
