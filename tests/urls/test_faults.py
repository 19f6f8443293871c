# SPDX-License-Identifier: MIT
"""Servers that misbehave. A load gives the right bytes, or one line that says why not."""

import collections
import gzip
import itertools
import random
import socket
import time

import pytest
import safetensors.numpy

from helpers import (
    MIB,
    delay,
    fetch,
    fetch_tensors,
    interrupt_when_stalled,
    make_tensors,
    noise,
    refusal,
    same_tensors,
    stall,
)
from origin import File, Reply

DATA, OTHER = noise(6 * MIB + 1), noise(6 * MIB + 1, seed=1)
SMALL = DATA[:300_000]


def always(request):
    return True


def first(count, which=always):
    """Picks the first so many requests of a kind."""
    seen = itertools.count()
    return lambda request: which(request) and next(seen) < count


def after_open(request):
    return not request.is_open


def cut(at, ending="close"):
    def change(request, reply):
        if at < len(reply.body):
            reply.cut_at, reply.ending = at, ending

    return change


def test_cut_replies_go_on_from_where_they_stopped(origin, impatient):
    origin.spoil(cut(3000), always)
    assert fetch(origin.put("f", SMALL)) == SMALL
    assert origin.bytes_sent == len(SMALL)


@pytest.mark.parametrize("ending", ["close", "reset", "stall"])
@pytest.mark.parametrize("at", [-1, 0, 1000])
def test_broken_replies_are_retried(origin, impatient, ending, at):
    origin.spoil(cut(at, ending), first(1))
    origin.spoil(cut(at, ending), first(2, after_open))
    assert fetch(origin.put("f", SMALL)) == SMALL


@pytest.mark.parametrize("status", [408, 429, 500, 503])
def test_eleven_refusals_in_a_row_are_outlasted(origin, impatient, status):
    origin.spoil(lambda request, reply: Reply(status, body=OTHER[:999]), first(11, after_open))
    assert fetch(origin.put("f", SMALL)) == SMALL


def test_the_twelfth_try_is_the_last_and_the_pauses_grow(origin, impatient):
    times = []
    origin.spoil(lambda request, reply: times.append(time.monotonic()) or Reply(503))
    line = refusal("load", origin.put("f", SMALL))
    assert "12 tries in a row" in line
    assert "503" in line
    assert len(times) == 12
    assert times[-1] - times[-2] >= 0.4 * 0.3


def test_a_byte_starts_the_count_again(origin, impatient, environment):
    environment["PINSTAGE_URL_TRIES"] = "3"
    turns = itertools.cycle([lambda request, reply: Reply(500)] * 2 + [cut(50_000)])
    origin.spoil(lambda request, reply: next(turns)(request, reply))
    assert fetch(origin.put("f", SMALL)) == SMALL


def test_retry_after_is_heeded(origin):
    times = []
    origin.spoil(lambda request, reply: Reply(429, {"Retry-After": 1}), first(1))
    origin.spoil(lambda request, reply: times.append(time.monotonic()), always)
    assert fetch(origin.put("f", b"x")) == b"x"
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("distant", [False, True])
def test_a_mix_of_faults_leaves_the_bytes_right(origin, impatient, seed, distant):
    choices, tries = random.Random(seed), collections.Counter()

    def change(request, reply):
        at = choices.randrange(-1, len(reply.body))
        faults = [cut(at), cut(at, "reset"), lambda *_: Reply(503), lambda *_: None]
        tries[request.range[1]] += 1
        return choices.choice(faults)(request, reply) if tries[request.range[1]] < 8 else None

    origin.spoil(change, always)
    origin.spoil(delay, lambda request: distant)
    assert fetch(origin.put("f", DATA), "--pinned", "1MiB") == DATA


@pytest.mark.parametrize(
    ("status", "remedy"), [(401, "password"), (403, "expired"), (404, "check the URL")]
)
def test_a_refusal_fails_at_once(origin, status, remedy):
    origin.answer = lambda request: Reply(status, body=request.target.encode())
    line = refusal("load", origin.url + "/f?key=hunter2")
    assert f"{origin.url}/f: the server answered {status}" in line
    assert remedy in line
    assert "hunter" not in line
    assert len(origin.log) == 1


def test_a_server_that_never_answered_is_given_up_early():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        assert "3 tries" in refusal("load", f"http://127.0.0.1:{not_listening.getsockname()[1]}/f")


def dated(reply, day):
    del reply.headers["ETag"]
    reply.headers["Last-Modified"] = f"0{day} Jan 2020 00:00:00 GMT"
    return reply


CHANGES = {
    "the server sees it": lambda request: File(OTHER).answer(request),
    "only the tag shows it": lambda request: File(OTHER).part(*request.range),
    "the whole new file is sent": lambda request: File(OTHER).whole(),
    "the tag is dropped": lambda request: dated(File(OTHER).part(*request.range), 1),
    "it is gone": lambda request: Reply(404),
    "it has shrunk": lambda request: File(b"x").part(*request.range),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_never_mixed_in(origin, change):
    old = first(2)
    origin.spoil(lambda request, reply: CHANGES[change](request), lambda request: not old(request))
    assert "has changed" in refusal("load", origin.put("f", DATA), "--out", "-")


def test_a_change_shows_in_the_size_or_the_time_alone(origin):
    url, honest = origin.put("f", DATA), origin.answer
    origin.spoil(lambda request, reply: dated(reply, 1), always)
    assert fetch(url) == DATA
    assert origin.log[-1].headers["If-Unmodified-Since"] == "01 Jan 2020 00:00:00 GMT"
    origin.answer = lambda request: dated(honest(request), 1 if request.is_open else 2)
    assert "has changed" in refusal("load", url)
    longer = File(DATA + b"x")
    origin.answer = lambda r: dated(honest(r) if r.is_open else longer.part(*r.range), 1)
    assert "has changed" in refusal("load", url)


def test_a_change_after_a_cut_is_caught(origin, impatient):
    url = origin.put("f", SMALL)

    def cut_and_change(request, reply):
        reply.cut_at = 1000
        origin.put("f", OTHER[: len(SMALL)])

    origin.spoil(cut_and_change, first(1, after_open))
    assert "has changed" in refusal("load", url)


def altered(reply, headers=(), **members):
    reply.headers.update(headers)
    vars(reply).update(members)
    reply.headers = {name: value for name, value in reply.headers.items() if value}
    return reply


LIES = {
    "a later range": lambda r, reply: File(DATA).part(r.range[0] + 1, r.range[1]),
    "an earlier range": lambda r, reply: File(DATA).part(r.range[0] - 1, r.range[1] - 1),
    "a longer range": lambda r, reply: File(DATA).part(r.range[0], r.range[1] + 1),
    "no range": lambda r, reply: altered(reply, {"Content-Range": None}),
    "a garbled range": lambda r, reply: altered(reply, {"Content-Range": "bytes -5-9e9/x"}),
    "a shorter body": lambda r, reply: altered(reply, body=reply.body[1:]),
    "a longer body": lambda r, reply: altered(reply, body=b"x" + reply.body),
    "longer chunks": lambda r, reply: altered(reply, body=b"x" + reply.body, framing="chunks"),
    "compression": lambda r, reply: altered(
        reply, {"Content-Encoding": "gzip"}, body=gzip.compress(reply.body), framing="chunks"
    ),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_reply_that_does_not_fit_is_refused(origin, lie):
    origin.spoil(LIES[lie])
    line = refusal("load", origin.put("f", DATA), "--length", 100_000, "--out", "-")
    assert "faulty" in line or "compresses" in line


QUIRKS = {
    "short ranges": lambda r, reply: File(DATA).part(r.range[0], min(r.range[1], r.range[0] + MIB)),
    "chunks": lambda r, reply: altered(reply, framing="chunks"),
    "the whole file now and then": lambda r, reply: File(DATA).whole(),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_reply_that_is_only_unusual_is_taken(origin, quirk):
    origin.spoil(QUIRKS[quirk])
    assert fetch(origin.put("f", DATA)) == DATA


def without_ranges(origin, framing="length"):
    origin.answer = lambda request: Reply(
        200, body=origin.files[request.path].data, framing=framing
    )


@pytest.mark.parametrize("framing", ["length", "chunks"])
def test_a_server_without_ranges_is_streamed_once(origin, framing):
    tensors = make_tensors(rows=6000)
    without_ranges(origin, framing)
    url = origin.put("m.safetensors", safetensors.numpy.save(tensors))
    same_tensors(fetch_tensors(url, "--threads", 3), tensors)
    assert collections.Counter(r.is_open for r in origin.log) == {True: 1, False: 1}


@pytest.mark.parametrize("framing", ["length", "chunks"])
def test_a_stream_that_is_cut_must_repeat_itself(origin, impatient, framing):
    url = origin.put("f", DATA)
    without_ranges(origin, framing)
    origin.spoil(cut(MIB), first(2, after_open))
    assert fetch(url) == DATA

    def cut_and_change(request, reply):
        reply.cut_at = MIB
        origin.put("f", OTHER)

    origin.spoil(cut_and_change, first(1, after_open))
    assert "has changed" in refusal("load", url)


@pytest.mark.parametrize("tag", [None, 'W/"weak"'])
def test_ranges_without_a_version_are_not_trusted(origin, tag):
    url = origin.put("f", DATA)
    origin.spoil(lambda request, reply: altered(reply, {"ETag": tag}), always)
    assert fetch(url) == DATA
    assert [request.range for request in origin.log[1:]] == [None]


def test_a_reply_whose_end_cannot_be_told_is_refused(origin):
    without_ranges(origin, "none")
    assert "Content-Length" in refusal("load", origin.put("f", SMALL))


@pytest.mark.parametrize("when", [always, after_open])
@pytest.mark.parametrize("kind", ["near", "distant", "streamed"])
def test_ctrl_c_ends_a_wait(origin, when, kind):
    if kind == "streamed":
        without_ranges(origin)
    origin.spoil(delay, lambda request: kind == "distant")
    origin.spoil(stall, when)
    interrupt_when_stalled(origin, "load", origin.put("f", DATA))


def test_ctrl_c_ends_a_pause_between_tries(origin):
    origin.spoil(lambda *_: origin.stalled.set() or Reply(503, {"Retry-After": 1000}))
    interrupt_when_stalled(origin, "load", origin.put("f", DATA))


def test_ctrl_c_ends_indexing(origin):
    origin.spoil(stall, always)
    urls = [f"{origin.url}/{i}" for i in range(600)]
    interrupt_when_stalled(origin, "batches", "--files", "--batch", 2, *urls)


def test_one_failure_ends_the_requests_that_wait(origin, environment):
    environment["PINSTAGE_URL_TIMEOUT_MS"] = "1000000"
    origin.spoil(stall)
    origin.spoil(lambda request, reply: Reply(403), lambda request: request.range[0] == 4096)
    assert "403" in refusal("load", origin.put("f", DATA))
