# SPDX-License-Identifier: MIT
import os

import pytest

from support import PLACES


@pytest.fixture(params=PLACES)
def place(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.fixture
def pipe(tmp_path):
    """A named pipe, and a descriptor that can feed and drain it and keeps it from ending."""
    os.mkfifo(tmp_path / "pipe")
    descriptor = os.open(tmp_path / "pipe", os.O_RDWR)
    yield tmp_path / "pipe", descriptor
    os.close(descriptor)
