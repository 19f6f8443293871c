# SPDX-License-Identifier: MIT
import itertools
import os

import pytest

from support import PLACES

_caches = itertools.count()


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


@pytest.fixture(autouse=True)
def index_cache(tmp_path_factory, monkeypatch):
    """Where the indexes of tar shards are kept, which is not the user's own cache."""
    home = tmp_path_factory.getbasetemp() / f"cache-{next(_caches)}"
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    return home / "pinstage/tar"
