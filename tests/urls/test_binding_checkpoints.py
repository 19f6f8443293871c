# SPDX-License-Identifier: MIT
"""Saves of several objects that commit as one."""

import errno
import json
import threading

import numpy as np
import pytest
import safetensors.numpy

import pinstage
from helpers import PATIENCE, make_tensors, same_tensors
from origin import Reply, relay

OLD, NEW = make_tensors(), make_tensors(seed=1)
SHARDED = {"max_shard_bytes": 150_000}


def is_commit(request):
    return request.method == "PUT" and request.path.endswith(".json")


def test_shards_replace_each_other_and_a_single_file(store):
    url = store.url + "model.safetensors"
    store.put("notes.txt", b"mine")
    pinstage.numpy.save_file(OLD, url)
    for tensors in (OLD, NEW):
        pinstage.numpy.save_file(tensors, url, **SHARDED)
        places = json.loads(store.get("model.safetensors.index.json"))["weight_map"]
        assert store.names() == sorted(
            {*places.values(), "model.safetensors.index.json", "notes.txt"}
        )
        same_tensors(
            {k: safetensors.numpy.load(store.get(v))[k] for k, v in places.items()}, tensors
        )
        same_tensors(pinstage.numpy.load_file(store.url), tensors)
    pinstage.numpy.save_file(OLD, url, max_shard_bytes=1 << 30)
    assert store.names() == ["model.safetensors", "notes.txt"]


def test_a_state_comes_back_from_s3_and_from_http(store, origin):
    with pytest.raises(FileNotFoundError, match="no checkpoint"):
        pinstage.load_state(store.url)
    for step, tensors in enumerate((OLD, NEW)):
        pinstage.save_state_async({"step": step, "model": tensors}, store.url, **SHARDED).wait()
    assert store.names() == ["state.json", *json.loads(store.get("state.json"))["files"]]
    for name in store.names():
        origin.put("run/" + name, store.get(name))
    for url in (store.url, origin.url + "/run"):
        state = pinstage.load_state(url)
        assert state["step"] == 1
        same_tensors(state["model"], NEW)


def test_a_series_on_http_does_not_pass_for_absent(origin, tmp_path):
    pinstage.save_state({"step": 1}, tmp_path, keep=2)
    for file in tmp_path.glob("state-*/*"):
        origin.put(f"run/{file.relative_to(tmp_path)}", file.read_bytes())
    with pytest.raises(OSError, match="give the URL of one checkpoint") as refusal:
        pinstage.load_state(origin.url + "/run")
    assert refusal.value.errno == errno.ENOTSUP
    assert pinstage.load_state(origin.url + "/run/state-000001") == {"step": 1}
    with pytest.raises(OSError, match="can only be read"):
        pinstage.save_state({"step": 2}, origin.url + "/run")


def test_a_series_keeps_its_newest(store):
    for step in range(4):
        pinstage.save_state({"step": step, "w": np.full(3, step)}, store.url + "run", keep=2)
    assert {name.split("/")[1] for name in store.names()} == {"state-000003", "state-000004"}
    assert pinstage.load_state(store.url + "run")["step"] == 3


def test_a_prefix_with_other_objects_is_not_taken(store):
    store.put("notes.txt", b"mine")
    with pytest.raises(FileExistsError, match="notes.txt"):
        pinstage.save_state(OLD, store.url)


def test_a_failed_save_leaves_the_old_state_and_nothing_else(store, gateway):
    pinstage.save_state(OLD, store.url, **SHARDED)
    before, honest = store.names(), gateway.answer
    first_is_stored = threading.Event()

    def answer(request):
        if request.method == "PUT" and "-00001-of-" not in request.path:
            first_is_stored.wait(PATIENCE)
            return Reply(403)
        reply = honest(request)
        if request.method == "PUT":
            first_is_stored.set()
        return reply

    gateway.answer = answer
    with pytest.raises(PermissionError):
        pinstage.save_state(NEW, store.url, **SHARDED)
    assert store.names() == before
    same_tensors(pinstage.load_state(store.url), OLD)


@pytest.mark.parametrize("has_old", [False, True])
def test_of_two_writers_the_later_fails(store, gateway, has_old):
    if has_old:
        pinstage.save_state(OLD, store.url)
    theirs = {"format": "theirs"}

    def answer(request):
        if is_commit(request):
            store.put("state.json", json.dumps(theirs).encode())
        return relay(request, store.endpoint)

    before, gateway.answer = store.names(), answer
    with pytest.raises(OSError, match="committed meanwhile") as caught:
        pinstage.save_state(NEW, store.url)
    assert caught.value.errno == errno.EBUSY
    assert json.loads(store.get("state.json")) == theirs
    assert store.names() == (before or ["state.json"])


def test_a_single_file_does_not_remove_the_shards_of_a_later_commit(store, gateway):
    pinstage.numpy.save_file(OLD, store.url + "model.safetensors", **SHARDED)
    index = store.get("model.safetensors.index.json") + b" "

    def answer(request):
        if request.method == "PUT":
            store.put("model.safetensors.index.json", index)
        return relay(request, store.endpoint)

    gateway.answer = answer
    with pytest.raises(OSError, match="committed meanwhile"):
        pinstage.numpy.save_file(NEW, store.url + "model.safetensors", max_shard_bytes=1 << 30)
    same_tensors(pinstage.numpy.load_file(store.url + "model.safetensors.index.json"), OLD)


def test_a_series_does_not_replace_what_took_its_number(store, gateway):
    def answer(request):
        if request.method == "GET" and request.path.endswith("state-000001/state.json"):
            store.put("state-000001/state.json", b"theirs")
        return relay(request, store.endpoint)

    gateway.answer = answer
    with pytest.raises(OSError, match="committed meanwhile"):
        pinstage.save_state(NEW, store.url, keep=2)
    assert store.get("state-000001/state.json") == b"theirs"


@pytest.mark.parametrize("quirk", ["the answer is lost", "no conditional writes"])
def test_a_commit_outlasts(store, gateway, quirk):
    def answer(request):
        is_first = is_commit(request) and sum(map(is_commit, gateway.log)) == 1
        if is_first and quirk == "no conditional writes":
            return Reply(501)
        reply = relay(request, store.endpoint)
        return Reply(503) if is_first else reply

    gateway.answer = answer
    pinstage.save_state(NEW, store.url)
    same_tensors(pinstage.load_state(store.url), NEW)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_distributed_checkpoints(store, tmp_path):
    import torch
    import torch.distributed.checkpoint as dcp

    import pinstage.dcp

    def state_of(tensors):
        return {name: torch.tensor(values) for name, values in tensors.items()} | {"step": [1, 2]}

    dcp.save(state_of(NEW), checkpoint_id=tmp_path / "stock")
    for tensors in (OLD, NEW):
        dcp.save(state_of(tensors), storage_writer=pinstage.dcp.Writer(store.url + "ours"))
    assert len(store.names()) == 2
    for url in (store.url + "ours", store.put_tree(tmp_path / "stock", "stock")):
        state = state_of(OLD)
        dcp.load(state, storage_reader=pinstage.dcp.Reader(url))
        same_tensors({name: state[name].numpy() for name in NEW}, NEW)
