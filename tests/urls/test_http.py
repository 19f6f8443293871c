# SPDX-License-Identifier: MIT
"""Servers that behave."""

import base64
import json
import os
import pathlib
import threading
import urllib.parse

import numpy as np
import pytest
import safetensors.numpy

from helpers import (
    MIB,
    PATIENCE,
    delay,
    fetch,
    fetch_in_steps,
    fetch_tensors,
    finish,
    make_tensors,
    noise,
    refusal,
    report,
    run,
    same_tensors,
    shard,
    start,
)
from origin import Origin, Reply

DATA = noise(20 * MIB + 123)


@pytest.mark.parametrize("size", [0, 1, 4095, 4096, 4097, len(DATA)])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_nginx_gives_every_byte(nginx, tls, environment, scheme, size):
    environment["CURL_CA_BUNDLE"] = str(tls[0])
    (nginx.root / f"{size}.bin").write_bytes(DATA[:size])
    assert fetch(f"{getattr(nginx, scheme)}/{size}.bin") == DATA[:size]


@pytest.mark.parametrize("mark", [2 << 30, 4 << 30])
def test_offsets_pass_32_bits(nginx, mark):
    with (nginx.root / f"{mark}.bin").open("wb") as file:
        file.seek(mark - 5000)
        file.write(DATA[:10000])
    assert fetch(f"{nginx.http}/{mark}.bin", "--offset", mark - 5000) == DATA[:10000]


def test_a_folder_without_its_slash_is_told_of_it(nginx):
    (nginx.root / "folder").mkdir()
    assert "end its URL with a slash" in refusal("load", f"{nginx.http}/folder")


def test_a_slash_before_a_query_makes_no_folder(origin):
    url = origin.put("download/", DATA[:9999]) + "?id=3"
    assert fetch(url) == DATA[:9999]
    assert b" a file\n" in run("doctor", url)


def test_a_small_budget_streams_and_verifies(nginx):
    (nginx.root / "small.bin").write_bytes(DATA)
    assert fetch(f"{nginx.http}/small.bin", "--pinned", "1MiB", "--verify") == DATA


@pytest.mark.parametrize("name", ["a b.bin", "a+b.bin", "100%.bin", "весы 重み.bin"])
def test_odd_names(nginx, name):
    (nginx.root / name).write_bytes(DATA[:9000])
    assert fetch(f"{nginx.http}/{urllib.parse.quote(name)}") == DATA[:9000]
    assert fetch(f"{nginx.http}/{name.replace('%', '%25')}") == DATA[:9000]


def test_certificates_are_verified(nginx, tls, environment):
    (nginx.root / "tls.bin").write_bytes(b"x")
    assert "cannot trust" in refusal("load", f"{nginx.https}/tls.bin")
    environment["SSL_CERT_FILE"] = str(tls[0])
    assert fetch(f"{nginx.https}/tls.bin") == b"x"
    other_name = nginx.https.replace("127.0.0.1", "localhost")
    assert "cannot trust" in refusal("load", f"{other_name}/tls.bin")


@pytest.mark.parametrize("distant", [False, True])
def test_connections_are_kept(origin, distant):
    origin.spoil(delay, lambda request: distant)
    assert fetch_in_steps(origin.put("f", DATA[: 8 * MIB])) == DATA[: 8 * MIB]
    assert len({request.port for request in origin.log}) < len(origin.log) / 8


@pytest.mark.parametrize("distant", [False, True])
def test_a_rank_fetches_only_its_slice(origin, distant):
    tensors = make_tensors(count=4, rows=16384)
    url = origin.put("m.safetensors", safetensors.numpy.save(tensors))
    origin.spoil(delay, lambda request: distant)
    wanted = {name: values[4096:8192] for name, values in tensors.items()}
    same_tensors(fetch_tensors(url, "--slice", "1/4"), wanted)
    assert origin.bytes_sent <= sum(values.nbytes for values in wanted.values()) + 16384


@pytest.mark.parametrize("options", [(), ("--slice", ":,1:200"), ("--tensor", "t[0-25]")])
def test_a_distant_server_gives_the_same_tensors(origin, tmp_path, options):
    data = safetensors.numpy.save(make_tensors(count=6, rows=3000))
    (tmp_path / "m.safetensors").write_bytes(data)
    origin.spoil(delay, lambda request: True)
    loaded = fetch_tensors(origin.put("m.safetensors", data), "--pinned", "2MiB", *options)
    same_tensors(loaded, fetch_tensors(tmp_path / "m.safetensors", *options))
    assert origin.bytes_sent <= len(data) + 16384


def test_a_distant_server_is_read_ahead_of_the_slots(origin):
    """No request is answered before the last has come, which two slots could not ask for."""
    url, asked_for_end = origin.put("f", DATA), threading.Event()
    origin.spoil(delay, lambda request: True)
    origin.spoil(lambda *_: asked_for_end.set(), lambda request: request.range[1] == len(DATA))
    origin.spoil(
        lambda *_: None if asked_for_end.wait(PATIENCE / 2) else Reply(403),
        lambda request: not request.is_open,
    )
    assert fetch(url, "--threads", 1, "--pinned", "1MiB") == DATA
    assert origin.bytes_sent == len(DATA)
    assert len(origin.log) < 16


@pytest.mark.parametrize("unpacker", ["the lanes", "a kernel"])
def test_a_packed_file_is_read_ahead_too(origin, tmp_path, environment, unpacker):
    if unpacker == "a kernel" and "PINSTAGE_TEST_DEVICE" not in environment:
        stand_in = pathlib.Path(environment["PINSTAGE_TEST_COMMAND"]).parent / "tests/libcuda"
        if not stand_in.is_dir():
            pytest.skip("needs the stand-in for the CUDA driver, from make test-programs")
        environment.update(LD_LIBRARY_PATH=str(stand_in), PINSTAGE_TEST_DEVICE="cuda")
    generator = np.random.default_rng(0)
    tensors = {name: generator.standard_normal((999, 1001), "float32") for name in "abc"}
    safetensors.numpy.save_file(tensors, tmp_path / "plain")
    run("pack", tmp_path / "plain", tmp_path / "packed")
    data = (tmp_path / "packed").read_bytes()
    origin.spoil(delay, lambda request: True)
    loaded = fetch_tensors(origin.put("m", data), "--threads", 1, "--pinned", "1MiB")
    same_tensors(loaded, tensors)
    assert origin.bytes_sent < 1.05 * len(data)
    assert max(request.sent for request in origin.log) >= MIB  # A slot has half of that.


def test_neighbouring_ranges_merge(origin):
    tensors = make_tensors(count=300, rows=2)
    same_tensors(fetch_tensors(origin.put("m", safetensors.numpy.save(tensors))), tensors)
    assert len(origin.log) < 10


@pytest.mark.parametrize("path", ["", "model.safetensors.index.json"])
def test_a_model_with_an_index(nginx, path):
    tensors = make_tensors(count=40, rows=4)
    (nginx.root / "model").mkdir(exist_ok=True)
    for name, data in shard(tensors, 40, "part #{} of {}?%41.safetensors").items():
        (nginx.root / "model" / name).write_bytes(data)
    same_tensors(fetch_tensors(f"{nginx.http}/model/{path}", "--verify"), tensors)


def test_a_folder_without_a_usual_name_is_explained(origin):
    assert "name the file or its index" in refusal("load", f"{origin.url}/model/")


def test_a_missing_shard_is_named(origin):
    for name, data in shard(make_tensors()).items():
        if "00002" not in name:
            origin.put(name, data)
    assert "model-00002-of-00003.safetensors is missing" in refusal("load", origin.url + "/")


def test_shards_get_the_secrets_of_their_index_and_no_report_has_them(origin):
    tensors = make_tensors()
    for name, data in shard(tensors).items():
        origin.put(name, data)
    password = "Basic " + base64.b64encode(b"me:hunter2").decode()
    origin.spoil(
        lambda request, reply: Reply(401),
        lambda r: r.headers["Authorization"] != password or r.query != {"sig": "hunter3"},
    )
    url = origin.url.replace("//", "//me:hunter2@") + "/model.safetensors.index.json?sig=hunter3"
    same_tensors(fetch_tensors(url, "--verify"), tensors)
    shown = [
        run(verb, url, *how).decode() for verb in ("inspect", "load") for how in ([], ["--json"])
    ]
    shown += [refusal("load", url, "--variant", "fp16"), refusal("load", url + "4")]
    shown += [refusal("load", url.replace(".index.json", " x"), "--offset", "1GB")]
    assert "hunter" not in "".join(shown)


@pytest.mark.parametrize(
    ("user", "query"),
    [
        ("me:a/hunter2@", ""),
        ("me:a hunter2@", ""),
        ("", "?name=my big file&sig=hunter2"),
        ("", "?sig=a hunter2"),
        ("", " 1?hunter2"),
        ("", "?a=1\n&sig=hunter2"),
        ("my name:hunter2@", ""),
    ],
)
def test_a_secret_that_lacks_its_encoding_is_not_shown(origin, user, query):
    url = origin.url.replace("//", "//" + user) + "/f" + query
    saving = refusal("load", __file__, f"--out={url}")
    mistyped = finish(start("load", __file__, f"-o{url}"))[2]
    for shown in (refusal("load", url), saving, mistyped, run("doctor", url).decode()):
        assert origin.url + "/f" in shown
        assert "hunter" not in shown


@pytest.mark.parametrize("name", ["{local}", "../m", "{elsewhere}/m", "%2e%2e/m", "//{host}/m"])
def test_an_index_leads_nowhere_else(origin, elsewhere, tmp_path, monkeypatch, name):
    data = safetensors.numpy.save(make_tensors(count=1))
    (tmp_path / "m").write_bytes(data)
    for server in (origin, elsewhere):
        server.put("m", data)
    name = name.format(local=tmp_path / "m", elsewhere=elsewhere.url, host=elsewhere.url[7:])
    index = json.dumps({"weight_map": {"t0": name}}).encode()
    refusal("load", origin.put("model/index.json", index))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    (tmp_path / "here/index.json").write_bytes(index)
    refusal("load", "index.json")
    assert not elsewhere.log
    assert all(os.path.normpath(request.path).startswith("/model/") for request in origin.log)


def test_a_password_stays_with_its_host_and_a_redirect_is_remembered(origin, elsewhere):
    origin.answer = lambda request: Reply(302, {"Location": elsewhere.put("f", DATA)})
    assert fetch(origin.url.replace("//", "//me:hunter2@") + "/f?token=hunter3") == DATA
    assert [request.headers["Authorization"] is None for request in origin.log] == [False]
    assert all(r.headers["Authorization"] is None and not r.query for r in elsewhere.log)


def test_unsafe_redirects_are_refused(origin, tls, environment, tmp_path):
    environment["CURL_CA_BUNDLE"] = str(tls[0])
    (tmp_path / "f").write_bytes(b"x")
    with Origin(tls) as secure:
        for location in (origin.put("f", b"x"), f"file://{tmp_path}/f"):
            secure.answer = lambda request, to=location: Reply(302, {"Location": to})
            assert "not safe to follow" in refusal("load", secure.url + "/f")
        secure.answer = lambda request: Reply(307, {"Location": "/f"})
        assert "more than 10 times" in refusal("load", secure.url + "/f")
    assert not origin.log


def test_records_of_several_urls(origin):
    urls = [origin.put(f"{i}.bin", noise(MIB, i)) for i in range(3)]
    options = ["--record", "4k", "--batch", 64, "--seed", 1, "--verify"]
    assert report("batches", *urls, *options)["bytes"] == 3 * MIB


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["http:///f"], "has no host"),
        (["{url}", "--growing"], "neither growing"),
        (["{url}", "--out", "{url}"], "can only be read"),
        (["s3://key:hunter2@bucket/f"], "s3://BUCKET/KEY"),
        (["hf://name"], "hf://OWNER/NAME"),
        (["hf://owner/name/../../other/name/f"], "hf://OWNER/NAME"),
    ],
)
def test_bad_urls_are_explained(origin, arguments, cause):
    url = origin.put("f", b"x")
    line = refusal("load", *(argument.format(url=url) for argument in arguments))
    assert cause in line
    assert "hunter" not in line


def test_a_bad_setting_is_explained(origin, environment):
    environment["PINSTAGE_URL_TRIES"] = "many"
    assert "PINSTAGE_URL_TRIES is 'many'" in refusal("load", origin.put("f", b"x"))


def test_hdf5_is_sent_to_the_reader_that_knows_it(tmp_path):
    (tmp_path / "x.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(500))
    assert "pinstage.Array in Python" in refusal("inspect", tmp_path / "x.h5")
