# SPDX-License-Identifier: MIT
"""What doctor and bench say of a URL."""

import pathlib
import resource
import subprocess
import time

import numpy as np
import pytest
import zarr

from helpers import MIB, delay, make_tensors, noise, refusal, report, run, shard
from origin import Reply

DATA = noise(4 * MIB)

PAUSE_AFTER_SEND = b"""
#include <sys/socket.h>
#include <unistd.h>

ssize_t send(int socket, const void *data, size_t bytes, int flags)
{
    ssize_t sent = sendto(socket, data, bytes, flags, NULL, 0);

    usleep(50000);
    return sent;
}
"""


def promised_keys(heading):
    text = (pathlib.Path(__file__).parents[1] / "tool/keys.list").read_text()
    lines = text.partition(f"[{heading}]\n")[2].partition("\n\n")[0].splitlines()
    return {line.split()[0].rpartition(".")[2] for line in lines}


def findings(url):
    found = report("doctor", url)["findings"]
    return {each["id"]: each for each in found if each["id"].startswith(("url-", "path-"))}


def test_doctor_describes_the_server_and_shows_no_secret(origin, elsewhere):
    origin.answer = lambda request: Reply(302, {"Location": elsewhere.put("f", DATA) + "?hunter2"})
    url = origin.url.replace("//", "//me:hunter1@") + "/f"
    facts = report("doctor", url)["path"]
    assert (facts["name"], facts["kind"]) == (origin.url + "/f", "file")
    assert set(facts["url"]) == promised_keys("doctor-url")
    assert facts["url"].pop("latency_seconds") > 0
    flags = {"streamed": False, "authorized": True, "cached": False, "local": False}
    assert facts["url"] == {"server": elsewhere.url, "bytes": len(DATA)} | flags
    text = run("doctor", url).decode()
    assert f"from {elsewhere.url}, which answers in" in text
    assert "hunter" not in text


def test_doctor_finds_what_slows_a_url(origin, environment, tmp_path):
    url = origin.put("f", DATA)
    origin.spoil(delay, lambda request: True)
    assert list(findings(url)) == ["url-distant"]
    environment["PINSTAGE_URL_CACHE"] = str(tmp_path)
    assert not findings(url)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1000, limits[1]))
    try:
        assert list(findings(url)) == ["url-descriptors"]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    origin.answer = lambda request: Reply(200, body=DATA)
    assert list(findings(url)) == ["url-streamed"]
    origin.answer = lambda request: Reply(403)
    assert "answered 403" in findings(url)["url-unreadable"]["summary"]


def test_a_thread_that_loses_its_cpu_after_asking_still_sees_the_latency(
    origin, environment, tmp_path
):
    library = tmp_path / "pause.so"
    command = ["cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-"]
    subprocess.run(command, input=PAUSE_AFTER_SEND, check=True)
    environment["LD_PRELOAD"] = str(library)
    environment["ASAN_OPTIONS"] = environment.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    origin.spoil(delay, lambda request: True)
    assert report("doctor", origin.put("f", DATA))["path"]["url"]["latency_seconds"] >= 0.005


def test_doctor_tries_the_largest_file_of_a_prefix(store):
    facts = report("doctor", store.put_all({"a": b"x", "b": DATA, "c/d": DATA * 2}))["path"]
    assert (facts["kind"], facts["url"]["bytes"]) == ("directory", len(DATA))


def test_doctor_tries_the_largest_shard_of_a_folder_with_its_password(origin):
    files = shard(make_tensors(), name="100% größe {}-{}.safetensors")
    for name, data in files.items():
        origin.put("m/" + name, data)
    origin.spoil(lambda *_: Reply(401), lambda request: "Authorization" not in request.headers)
    url = origin.url.replace("//", "//me:hunter1@") + "/m/"
    facts = report("doctor", url)["path"]
    assert (facts["kind"], facts["url"]["bytes"]) == ("directory", max(map(len, files.values())))
    assert "url-unreadable" not in findings(url)
    assert b"hunter" not in run("doctor", url)


@pytest.mark.parametrize("name", ["a.zarr", "a.zarr/", "a/", "a.zarr?key=1/2", "a.zarr/?key=1/2"])
def test_doctor_reads_a_zarr_folder_as_a_load_does(origin, tmp_path, name):
    zarr.create_array(tmp_path / "a", data=np.arange(9))
    folder, _, query = name.partition("?")
    origin.put(folder.rstrip("/") + "/zarr.json", (tmp_path / "a/zarr.json").read_bytes())
    origin.spoil(lambda *_: Reply(403), lambda request: not request.target.endswith(query))
    url = f"{origin.url}/{name}"
    facts = report("doctor", url)["path"]
    assert (facts["kind"], facts["url"]["server"]) == ("directory", origin.url)
    assert "url-unreadable" not in findings(url)


def test_doctor_says_why_a_folder_cannot_be_loaded(origin):
    origin.put("empty/model.safetensors.index.json", b'{"weight_map": {}}')
    for name in "absent/", "absent.zarr", "empty/":
        url = f"{origin.url}/{name}"
        assert findings(url)["url-unreadable"]["summary"] in refusal("load", url)


def test_bench_blames_a_server_that_is_slow(origin, environment, tmp_path):
    environment["PINSTAGE_URL_CACHE"] = str(tmp_path / "cache")
    url = origin.put("f", DATA)
    origin.spoil(lambda *_: time.sleep(0.1), lambda request: True)
    result = report("bench", url + "?hunter2", "--size", "2MiB", "--runs", 1)
    assert (result["url"], result["bytes"], result["limit"]) == (url, 2 * MIB, "server")
    assert {*result, *result["rows"][0]} == promised_keys("bench-url")
    assert result["latency_seconds"] >= 0.09
    rates = {row["name"]: row["gb_per_second"] for row in result["rows"]}
    assert list(rates) == ["one-request", "url", "link"]
    assert 0 < rates["url"] < 2 * MIB / 0.1 / 1e9
    assert not (tmp_path / "cache").exists()


def test_bench_blames_a_stream_and_notices_wrong_bytes(origin):
    origin.answer = lambda request: Reply(200, body=DATA)
    assert b"\nlimit: stream: " in run("bench", origin.url + "/f", "--runs", 2)
    origin.answer, url = origin.serve_file, origin.put("f", DATA)
    origin.spoil(lambda _, reply: vars(reply).update(body=noise(len(reply.body), len(origin.log))))
    assert "differs" in refusal("bench", url)
    assert "name a large file" in refusal("bench", origin.put("empty", b""))
