# SPDX-License-Identifier: MIT
"""URLs in Python."""

import contextlib
import errno
import io
import json
import os
import signal
import sys
import tarfile
import threading
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy
import torch
import zarr

import pinstage
import servers
from helpers import MIB, PATIENCE, delay, make_tensors, noise, same_tensors, shard, stall
from origin import Origin, Reply

TENSORS = make_tensors()
MODEL = safetensors.numpy.save(TENSORS)
ROWS = np.arange(6000, dtype="int32").reshape(300, 20)
HOST = {"framework": "np", "device": "cpu"}


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def records_of(column, **options):
    batches = pinstage.Loader(column, 7, drop_last=False, **HOST, **options)
    return [bytes(record) for batch in batches for record in batch.split()]


def test_a_presigned_url_serves_every_reader(store, environment):
    store.put_all({"m.safetensors": MODEL, "rows.npy": npy(ROWS)})
    del environment["AWS_ACCESS_KEY_ID"], environment["AWS_SECRET_ACCESS_KEY"]
    model, rows = store.presign("m.safetensors"), store.presign("rows.npy")
    same_tensors(pinstage.numpy.load_file(model), TENSORS)
    with pinstage.safe_open(model, "np") as opened:
        np.testing.assert_array_equal(opened.get_slice("t1")[5:9, 3:], TENSORS["t1"][5:9, 3:])
    np.testing.assert_array_equal(
        pinstage.Array(rows, **HOST)[[7, 299, 0]].read(), ROWS[[7, 299, 0]]
    )
    pinstage.read_into(rows, target := np.empty_like(ROWS))
    np.testing.assert_array_equal(target, ROWS)
    batches = pinstage.Loader(rows, 100, shuffle=True, **HOST)
    np.testing.assert_array_equal(np.sort(np.concatenate(list(batches)), axis=0), ROWS)


def test_a_lone_tensor_has_the_name_that_it_has_on_a_disk(origin, tmp_path):
    np.save(tmp_path / "größe 1.npy", ROWS)
    torch.save(torch.from_numpy(ROWS), tmp_path / "größe 2.pt")
    zarr.create_array(tmp_path / "größe 3.zarr", data=ROWS)
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        origin.put(str(path.relative_to(tmp_path)), path.read_bytes())
    for name in "größe 1.npy", "größe 2.pt", "größe 3.zarr":
        for spelling in name, quote(name), name + "?sig=1":
            loaded = pinstage.numpy.load_file(f"{origin.url}/{spelling}")
            same_tensors(loaded, {Path(name).stem: ROWS})


def test_a_key_that_holds_a_url_is_taken_as_it_is(store):
    url = store.put("crawl/http://host/page?q=a b", MODEL)
    same_tensors(pinstage.numpy.load_file(url), TENSORS)


@pytest.mark.parametrize("query", ["?sig=hunter2", "?sig=a hunter2", "?hunter2", "?a\n&hunter2"])
def test_no_exception_or_repr_has_a_secret(origin, query):
    def secret(name, data):
        url = origin.put(f"my files/{name}", data).replace("%20", " ")
        return url.replace("//", "//me:hunter1@") + query

    model, rows, raw = secret("m", MODEL), secret("rows.npy", npy(ROWS)), secret("raw", b"12345")
    mistakes = [
        lambda: pinstage.numpy.load_file(raw),
        lambda: pinstage.load_state(raw),
        lambda: pinstage.numpy.load_file(model.replace("/m?", "/absent?")),
        lambda: pinstage.safe_open(model, "np").get_tensor("absent"),
        lambda: pinstage.Array(model, **HOST),
        lambda: pinstage.Array(raw, "int32", 9, **HOST),
        lambda: pinstage.Array(rows, mode="r+", **HOST).__setitem__(0, ROWS[0]),
        lambda: pinstage.read_into(rows, np.empty(3, "int8")),
        lambda: pinstage.write_from(raw, ROWS),
        lambda: pinstage.Loader(raw, **HOST),
        lambda: pinstage.Loader(pinstage.Field(rows, "float32"), **HOST),
        lambda: pinstage.Records.tar(raw, "jpg"),
        lambda: pinstage.Records.arrow(raw, "text"),
        lambda: pinstage.numpy.load_file(Path(model)),
        lambda: pinstage.numpy.load_file(" " + model),
    ]
    for mistake in mistakes:
        with pytest.raises(Exception) as caught:  # noqa: PT011
            mistake()
        assert "hunter" not in f"{caught.value} {caught.value!r}"
    objects = pinstage.Array(rows, **HOST), pinstage.safe_open(model, "np"), pinstage.Field(rows)
    assert "hunter" not in repr(objects)


def test_a_url_in_the_wrong_place_shows_no_secret(origin):
    url = origin.put("m", MODEL).replace("//", "//me:hunter1@") + "?sig=hunter2"
    for mistake in (
        lambda: pinstage.Array([url], **HOST),
        lambda: pinstage.numpy.load_file(url + "\0"),
        lambda: pinstage.load_file(MODEL, url),
    ):
        with pytest.raises((TypeError, ValueError), match=origin.url) as caught:
            mistake()
        assert "hunter" not in str(caught.value)


@pytest.mark.parametrize("url", ["s3://bucket/run", "hf://me/model", "https://127.0.0.1/run"])
def test_a_url_that_went_through_pathlib_is_not_taken_for_a_local_path(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path(url)
    path.mkdir(parents=True)
    for mistake in (
        lambda: pinstage.save_state({"step": 1}, path),
        lambda: pinstage.save_state({"step": 1}, str(path)),
        lambda: pinstage.numpy.save_file(TENSORS, path / "m"),
        lambda: pinstage.save_zarr(ROWS, path / "a.zarr"),
        lambda: pinstage.write_from(path / "raw", ROWS),
        lambda: pinstage.dcp.Writer(path),
        lambda: pinstage.dcp.Reader(path),
        lambda: pinstage.load_state(path),
        lambda: pinstage.numpy.load_file(path),
        lambda: pinstage.Records.tar(path / "*.tar", "jpg"),
    ):
        with pytest.raises(ValueError, match="lost a slash"):
            mistake()
    assert not list(path.iterdir())
    pinstage.save_state({"step": 1}, path.absolute())
    assert pinstage.load_state(path.absolute()) == {"step": 1}


def test_a_server_that_has_answered_gets_every_try(impatient):
    with Origin() as gone:
        gone.spoil(lambda request, reply: reply.headers.update(Connection="close"), bool)
        same_tensors(pinstage.numpy.load_file(url := gone.put("m", MODEL)), TENSORS)
    with pytest.raises(OSError, match="12 tries"):
        pinstage.numpy.load_file(url)


def test_errors_have_their_classes(origin):
    with pytest.raises(FileNotFoundError, match="404"):
        pinstage.numpy.load_file(origin.url + "/absent")
    opened = pinstage.safe_open(origin.put("m", MODEL), "np")
    origin.put("m", safetensors.numpy.save(make_tensors(seed=1)))
    with pytest.raises(OSError, match="has changed") as caught:
        opened.get_tensor("t3")
    assert caught.value.errno == errno.ESTALE
    origin.answer = lambda request: Reply(403)
    with pytest.raises(PermissionError, match="403"):
        pinstage.numpy.load_file(origin.url + "/m")


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*.bin", ["a.bin", "b[1].bin"]),
        ("b[1].bin", ["b[1].bin"]),
        ("{x/c,a}.bin", ["x/c.bin", "a.bin"]),
        ("?/*", ["x/c.bin", "y/e.txt"]),
        ("**/*.bin", ["a.bin", "b[1].bin", "x/c.bin", "x/z/d.bin"]),
    ],
)
def test_patterns_match_under_a_prefix(store, pattern, names):
    keys = ["a.bin", "b[1].bin", ".hidden.bin", "x/c.bin", "x/z/d.bin", "y/e.txt"]
    store.put_all({key: key.encode() for key in keys})
    assert records_of(pinstage.Records.files(store.url + pattern)) == [n.encode() for n in names]
    with pytest.raises(FileNotFoundError, match="No file matches"):
        pinstage.Records.files(store.url + "*.absent")


def test_an_object_that_changes_after_indexing_is_stale(store):
    column = pinstage.Records.files(store.put("a", b"old"))
    store.put("a", b"new")
    with pytest.raises(OSError, match="has changed"):
        records_of(column)


def test_tar_shards_by_braces_over_http(origin):
    records = [noise(100 * i + 1, i) for i in range(30)]
    for number in range(3):
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
            for i in range(10 * number, 10 * number + 10):
                member = tarfile.TarInfo(f"{i}.jpg")
                member.size = len(records[i])
                tar.addfile(member, io.BytesIO(records[i]))
        origin.put(f"{number:02}.tar", archive.getvalue())
    assert records_of(pinstage.Records.tar(origin.url + "/{00..02}.tar?a=*", "jpg")) == records


def test_a_data_set_on_the_hub(hub):
    texts = [noise(i, i) for i in range(1, 20)]
    files = {}
    for number, part in enumerate((texts[:5], texts[5:])):
        table = pa.table({"text": part})
        with pa.ipc.new_file(sink := io.BytesIO(), table.schema) as writer:
            writer.write_table(table)
        files[f"data/{number}.arrow"] = sink.getvalue()
    hub.commit("me/texts", files, kind="datasets")
    assert (
        records_of(pinstage.Records.arrow("hf://datasets/me/texts/data/*.arrow", "text")) == texts
    )


def test_a_branch_moves_on_once_its_files_are_closed(hub):
    newer = make_tensors(seed=1)
    hub.commit("me/model", shard(TENSORS))
    with pinstage.safe_open("hf://me/model", "np"):
        same_tensors(pinstage.numpy.load_file("hf://me/model"), TENSORS)
    hub.commit("me/model", shard(newer))
    same_tensors(pinstage.numpy.load_file("hf://me/model"), newer)


@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {}, {"shards": (120, 20)}])
def test_zarr_with_absent_chunks(store, origin, tmp_path, layout):
    array = zarr.create_array(
        tmp_path / "a", shape=ROWS.shape, dtype="int32", chunks=(40, 10), fill_value=7, **layout
    )
    array[:100] = ROWS[:100]
    for file in (file for file in (tmp_path / "a").rglob("*") if file.is_file()):
        origin.put(f"a.zarr/{file.relative_to(tmp_path / 'a')}", file.read_bytes())
    for url in (store.put_tree(tmp_path / "a", "volume"), origin.url + "/a.zarr"):
        np.testing.assert_array_equal(pinstage.Array(url, **HOST)[30:, 5:].read(), array[30:, 5:])
    origin.spoil(
        lambda request, reply: Reply(403) if reply.status == 404 else reply,
        lambda request: request.path[-1].isdigit(),
    )
    with pytest.raises(PermissionError):
        pinstage.Array(origin.url + "/a.zarr", **HOST).read()


def test_a_zarr_group_is_listed(store, tmp_path):
    group = zarr.create_group(tmp_path / "g")
    for name in ("a", "b/c"):
        group.create_array(name, data=ROWS)
    loaded = pinstage.numpy.load_file(store.put_tree(tmp_path / "g", "g.zarr"))
    same_tensors(loaded, {"a": ROWS, "b/c": ROWS})


@pytest.mark.parametrize("distant", [False, True])
def test_packed_files_come_and_go(store, gateway, distant):
    tensors = {"w": np.random.default_rng(0).standard_normal((3000, 1000), "float32")}
    pinstage.numpy.save_file(tensors, store.url + "m", pack=True)
    assert len(store.get("m")) < 0.95 * tensors["w"].nbytes
    gateway.spoil(delay, lambda request: distant)
    same_tensors(pinstage.numpy.load_file(store.url + "m"), tensors)
    assert gateway.bytes_sent < 1.05 * len(store.get("m"))


def test_saves(store):
    pinstage.numpy.save_file(TENSORS, store.url + "m.safetensors")
    same_tensors(safetensors.numpy.load(store.get("m.safetensors")), TENSORS)
    pinstage.write_from_async(store.url + "raw", ROWS[::2].T).wait()
    assert store.get("raw") == ROWS[::2].T.tobytes()


@contextlib.contextmanager
def ctrl_c_when_stalled(origin):
    os.environ["PINSTAGE_URL_TIMEOUT_MS"] = str(10 * PATIENCE * 1000)

    def press():
        if origin.stalled.wait(PATIENCE):
            os.kill(os.getpid(), signal.SIGINT)

    thread = threading.Thread(target=press)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        yield
    thread.join()


@pytest.mark.parametrize("from_request", [0, 1])
def test_ctrl_c_ends_a_load(origin, from_request):
    origin.spoil(stall, lambda request: len(origin.log) > from_request)
    with ctrl_c_when_stalled(origin):
        pinstage.numpy.load_file(origin.put("m", MODEL))


def test_rows_are_gathered_side_by_side_and_ctrl_c_ends_that(origin):
    array, ids = pinstage.Array(origin.put("rows.npy", npy(ROWS)), **HOST), [299, 100, 200, 150]
    together = threading.Barrier(len(ids), timeout=PATIENCE)
    origin.spoil(lambda request, reply: (together.wait(), reply)[1])
    np.testing.assert_array_equal(array[ids].read(), ROWS[ids])
    origin.answer = origin.serve_file
    origin.spoil(stall)
    with ctrl_c_when_stalled(origin):
        array[ids].read()


def test_ctrl_c_ends_the_open_of_a_chunk(origin, tmp_path):
    zarr.create_array(tmp_path / "a", data=ROWS)
    origin.put("a.zarr/zarr.json", (tmp_path / "a/zarr.json").read_bytes())
    origin.spoil(stall, lambda request: "/c/" in request.path)
    with ctrl_c_when_stalled(origin):
        pinstage.Array(origin.url + "/a.zarr", **HOST).read()


@pytest.mark.parametrize("size", [1, 20 * MIB, 300 * MIB])
def test_ctrl_c_ends_a_save(store, gateway, size):
    honest = gateway.answer
    stalled = Reply(200, cut_at=-1, ending="stall")
    gateway.answer = lambda request: stalled if request.method == "PUT" else honest(request)
    with ctrl_c_when_stalled(gateway):
        pinstage.write_from(store.url + "f", np.zeros(size, "uint8"))
    assert (store.names(), store.open_uploads()) == ([], [])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_has_connections_of_its_own(origin):
    url = origin.put("m", MODEL)
    same_tensors(pinstage.numpy.load_file(url), TENSORS)
    parents, count = {request.port for request in origin.log}, len(origin.log)
    if not (child := os.fork()):
        try:
            same_tensors(pinstage.numpy.load_file(url), TENSORS)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert parents.isdisjoint(request.port for request in origin.log[count:])
    same_tensors(pinstage.numpy.load_file(url), TENSORS)


def test_failed_loads_leave_no_descriptors(origin):
    url = origin.put("m", MODEL)
    origin.spoil(lambda request, reply: Reply(403))

    def count_after(loads):
        for _ in range(loads):
            with pytest.raises(PermissionError):
                pinstage.numpy.load_file(url)
        return len(os.listdir("/proc/self/fd"))

    assert count_after(10) + 50 > count_after(100)


@pytest.fixture
def profile(store, environment, tmp_path):
    """Takes the keys out of the environment, and gives the file of a profile's settings."""
    del environment["AWS_ACCESS_KEY_ID"], environment["AWS_SECRET_ACCESS_KEY"]
    environment.update(AWS_PROFILE=store.prefix[:-1], AWS_CONFIG_FILE=str(tmp_path / "config"))
    return lambda text: (tmp_path / "config").write_text(f"[profile {store.prefix[:-1]}]\n{text}")


def test_botocore_supplies_a_profile(store, gateway, profile):
    keys = f"aws_access_key_id={servers.ACCESS_KEY}\naws_secret_access_key={servers.SECRET_KEY}"
    profile(f"{keys}\nregion=eu-north-1")
    same_tensors(pinstage.numpy.load_file(store.put("m", MODEL)), TENSORS)
    assert "/eu-north-1/" in gateway.log[-1].headers["Authorization"]


def test_credentials_that_expire_are_renewed(store, gateway, profile, tmp_path):
    def issue(key):
        expiry = {"Version": 1, "Expiration": soon}
        answer = {"AccessKeyId": key, "SecretAccessKey": servers.SECRET_KEY} | expiry
        (tmp_path / "issued").write_text(json.dumps(answer))

    soon = f"{np.datetime64('now') + np.timedelta64(5, 'm')}Z"
    profile(f"credential_process=cat {tmp_path}/issued")
    issue("expired")
    expired = Reply(400, body=b"<Error><Code>ExpiredToken</Code></Error>")
    gateway.spoil(
        lambda request, reply: issue(servers.ACCESS_KEY) or expired,
        lambda request: "=expired/" in request.headers["Authorization"],
    )
    same_tensors(pinstage.numpy.load_file(store.put("m", MODEL)), TENSORS)
    assert "=expired/" in gateway.log[0].headers["Authorization"]


def test_a_failure_of_botocore_is_passed_on(store, profile):
    with pytest.raises(PermissionError, match="ProfileNotFound"):
        pinstage.numpy.load_file(store.put("m", MODEL))


def test_without_botocore_requests_are_not_signed(store, profile, monkeypatch):
    url = store.put("m", MODEL)
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    with pytest.raises(PermissionError, match="had no credentials"):
        pinstage.numpy.load_file(url)
