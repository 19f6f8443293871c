# SPDX-License-Identifier: MIT
"""The cache on disk."""

import fcntl
import random

import pytest

from helpers import MIB, delay, fetch, finish, noise, refusal, report, start
from origin import Reply

DATA = noise(9 * MIB + 77)
HEAD = 4096  # Each open fetches this much, and thereby checks the version and the permission.


@pytest.fixture
def cache(tmp_path, environment):
    environment["PINSTAGE_URL_CACHE"] = str(tmp_path / "cache")
    return tmp_path / "cache"


def blocks(cache):
    return sorted(cache.glob("*/*/*"))


@pytest.mark.parametrize("distant", [False, True])
def test_the_second_load_is_local(origin, cache, distant):
    url = origin.put("f", DATA)
    origin.spoil(delay, lambda request: distant)
    assert fetch(url) == DATA
    assert origin.bytes_sent == len(DATA) + HEAD
    choices = random.Random(0)
    for offset in (0, 2 * MIB - 1, len(DATA) - 5, *choices.sample(range(len(DATA)), 3)):
        assert fetch(url, "--offset", offset) == DATA[offset:]
    assert origin.bytes_sent == len(DATA) + 7 * HEAD


def test_shuffled_epochs_fetch_each_byte_once(origin, cache):
    url = origin.put("f", DATA[: 9 * MIB])
    options = ["--record", "3k", "--batch", 256, "--seed", 1]
    for epoch in range(2):
        assert report("batches", url, *options, "--epoch", epoch)["bytes"] == 9 * MIB
    assert origin.bytes_sent <= 9 * MIB + 8 * HEAD
    report("batches", url, *options, "--verify")


def test_ranks_that_start_together_fetch_each_byte_once(origin, cache):
    url = origin.put("f", DATA)
    origin.spoil(delay, lambda request: True)
    ranks = [start("load", url, "--out", "-", "--quiet") for _ in range(4)]
    assert [finish(rank) == (0, DATA, "") for rank in ranks] == 4 * [True]
    assert origin.bytes_sent == len(DATA) + 4 * HEAD


def test_a_peer_that_hangs_is_not_waited_for(origin, cache, impatient):
    url = origin.put("f", DATA[:MIB])
    fetch(url)
    with blocks(cache)[0].open("wb") as claimed:
        fcntl.flock(claimed, fcntl.LOCK_EX)
        assert fetch(url) == DATA[:MIB]


def test_a_new_version_or_another_query_is_no_hit(origin, cache):
    assert fetch(origin.put("f", DATA)) == DATA
    assert fetch(origin.put("f", DATA[::-1])) == DATA[::-1]
    origin.files["/f"].data = DATA
    assert fetch(origin.url + "/f?id=2") == DATA


def test_a_new_signature_is_a_hit_and_no_secret_is_kept(origin, cache):
    url = origin.put("f", DATA).replace("//", "//me:hunter1@")
    for signature in ("hunter2", "hunter3"):
        assert fetch(f"{url}?X-Amz-Signature={signature}") == DATA
    assert origin.bytes_sent == len(DATA) + 2 * HEAD
    assert not any(
        "hunter" in str(path) or b"hunter" in path.read_bytes() for path in blocks(cache)
    )
    assert not any(path.stat().st_mode & 0o077 for path in cache.rglob("*"))
    origin.answer = lambda request: Reply(403)
    assert "403" in refusal("load", url)


def test_damaged_blocks_are_fetched_again(origin, cache):
    url = origin.put("f", DATA[: 8 * MIB])
    fetch(url)
    flipped, cut, zeroed, swapped = blocks(cache)
    swapped.write_bytes(flipped.read_bytes())
    data = bytearray(flipped.read_bytes())
    data[MIB] ^= 1
    flipped.write_bytes(data)
    cut.write_bytes(cut.read_bytes()[:MIB])
    zeroed.write_bytes(bytes(len(data)))
    assert fetch(url) == DATA[: 8 * MIB]
    origin.log.clear()
    assert fetch(url) == DATA[: 8 * MIB]
    assert origin.bytes_sent == HEAD


def test_processes_keep_the_budget_together_and_leave_other_files(origin, cache, environment):
    environment["PINSTAGE_URL_CACHE_BYTES"] = "7M"
    cache.mkdir()
    (cache / "mine").write_bytes(DATA)
    contents = [noise(9 * MIB, seed) for seed in range(3)]
    ranks = [start("load", origin.put(str(i), contents[i]), "--out", "-") for i in range(3)]
    assert [finish(rank)[1] for rank in ranks] == contents
    assert 0 < sum(path.stat().st_size for path in blocks(cache)) <= 7 * MIB
    assert (cache / "mine").exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("", "relative"),
        ("", "/dev/null/cache"),
        ("_BYTES", "1k"),
        ("_BYTES", "-5G"),
        ("_BYTES", "9"),
    ],
)
def test_bad_settings_are_explained(origin, cache, environment, name, value):
    environment["PINSTAGE_URL_CACHE" + name] = value
    assert "PINSTAGE_URL_CACHE" + name in refusal("load", origin.put("f", DATA))
