# SPDX-License-Identifier: MIT
"""The folders of checkpoints: what is replaced, what is kept, and what a damaged one gives."""

import contextlib
import json
import os
import re
import shutil
import threading

import pytest
import torch
from states import listing, same_state

import pinstage
from pinstage._checkpoint import folder as folders

DEAD_SHARD = "tensors-0123abcd-00001-of-00002.safetensors"


def state_at(step):
    return {"step": step, "a": torch.full([100], step), "b": torch.full([100], -step)}


def save(step, path, **options):
    pinstage.save_state(state_at(step), path, max_shard_bytes=1, **options)


def check(path, step):
    same_state(pinstage.load_state(path), state_at(step))


def test_a_save_replaces_the_old_checkpoint_and_a_dead_one_and_leaves_the_users_files(tmp_path):
    path = tmp_path / "new/parents/checkpoint"
    save(1, path)
    (path / "notes.txt").write_text("mine")
    (path / DEAD_SHARD).touch()
    save(2, os.fsencode(path) + b"/")
    check(path, 2)
    assert len(listing(path)) == 4 and listing(path)["notes.txt"] == b"mine"
    assert os.listdir(path.parent) == ["checkpoint"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("file", "data", "not a folder"),
        ("file/model.safetensors", "data", "holds 'model.safetensors' and no checkpoint"),
        ("file/state.json", '{"format": "other"}', "not written by save_state"),
        ("file/state.json", "{", "not valid JSON"),
        ("file/state.json", '{"format": "pinstage-state", "version": 2}', "update pinstage"),
        ("file/state-000001/state.json", "{}", "pass keep="),
    ],
)
def test_a_folder_that_holds_something_else_is_never_replaced(tmp_path, path, name, text, cause):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    before = listing(tmp_path)
    with pytest.raises(FileExistsError, match=cause):
        save(1, path)
    assert listing(tmp_path) == before


def test_keep_holds_the_last_checkpoints_and_removes_only_its_own(path):
    for step in 1, 2:
        save(step, path, keep=2)
    shutil.copytree(path / "state-000001", path / "best")
    (path / "state-000002/notes.txt").write_text("mine")
    save(99, path / "state-000003")
    (path / "state-000004").mkdir()
    (path / "state-000004" / DEAD_SHARD).touch()
    for step in 5, 6, 7:
        save(step, path, keep=2)
        check(path, step)
    assert sorted(os.listdir(path)) == ["best", *(f"state-00000{n}" for n in (2, 3, 6, 7))]
    assert os.listdir(path / "state-000002") == ["notes.txt"]
    for name, step in ("best", 1), ("state-000003", 99), ("state-000006", 6):
        check(path / name, step)
    with pytest.raises(FileExistsError, match="give keep= another folder"):
        save(8, path / "best", keep=2)


def test_a_checkpoint_that_cannot_be_removed_does_not_keep_the_later_ones(path):
    save(1, path, keep=1)
    with contextlib.closing(folders._begin_set(str(path / "state-000001"))):
        for step in 2, 3:
            with pytest.warns(RuntimeWarning, match="cannot be removed.*state-000001"):
                save(step, path, keep=1)
    assert sorted(os.listdir(path)) == ["state-000001", "state-000003"]


def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, path):
    for option in "keep", "max_shard_bytes":
        with pytest.raises(ValueError, match=f"{option} must be from 1"):
            pinstage.save_state({}, path, **{option: 0})
    with pytest.raises(TypeError, match="optimizer must be PyTorch's"):
        pinstage.save_state_async({}, path, optimizer=torch.nn.Linear(1, 1))
    with pytest.raises(ValueError, match="not the path of a folder"):
        pinstage.save_state({}, "")
    assert listing(tmp_path) == {}


def test_only_the_lack_of_a_checkpoint_gives_file_not_found(path):
    for _ in "missing", "empty":
        with pytest.raises(FileNotFoundError, match="there is no checkpoint"):
            pinstage.load_state(path)
        path.mkdir(exist_ok=True)
    for step in 1, 2:
        save(step, path, keep=2)
    shard = sorted(path.glob("state-000002/*.safetensors"))[1]
    for size in shard.stat().st_size - 1, 20, 0, None:
        shard.unlink() if size is None else os.truncate(shard, size)
        with pytest.raises(pinstage.SafetensorError, match=re.escape(str(shard))):
            pinstage.load_state(path)


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [99]},
        {"shape": [-100]},
        {"dtype": "float64"},
        {"dtype": "load"},
        {"name": "nobody"},
        {"type": "pickle"},
        {"device": 1.5},
        {"order": [1]},
        {"offset": 8, "strides": [8]},
        {"offset": 1, "strides": [3]},
        {"offset": 0, "strides": []},
        {"type": "array", "dtype": "O", "offset": 0, "strides": [8]},
        {"requires_grad": True},
    ],
    ids=str,
)
def test_a_damaged_manifest_is_refused_by_name(path, change):
    save(1, path)
    manifest = json.loads((path / "state.json").read_text())
    manifest["state"]["items"][1][1].update(change)
    (path / "state.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match="state.json cannot be loaded"):
        pinstage.load_state(path)


def test_a_manifest_cannot_name_a_file_outside_its_folder(path):
    save(1, path)
    text = (path / "state.json").read_text()
    (path / "state.json").write_text(text.replace('"tensors-', '"../file/tensors-'))
    with pytest.raises(ValueError, match="a list of shards"):
        pinstage.load_state(path)


@pytest.mark.parametrize("keep", [None, 1])
def test_a_reader_that_a_save_overtakes_takes_the_new_checkpoint(path, monkeypatch, keep):
    def read_then_replace(folder):
        monkeypatch.undo()
        manifest = folders.read_manifest(folder)
        saving = threading.Thread(target=save, args=(2, path), kwargs={"keep": keep})
        saving.start(), saving.join()
        return manifest

    save(1, path, keep=keep)
    monkeypatch.setattr("pinstage._checkpoint.load.read_manifest", read_then_replace)
    check(path, 2)


def test_a_series_that_moves_on_after_its_listing_does_not_pass_for_empty(path, monkeypatch):
    def list_then_replace(folder):
        monkeypatch.undo()
        series = folders._numbered(folder)
        save(2, path, keep=1)
        return series

    save(1, path, keep=1)
    monkeypatch.setattr(folders, "_numbered", list_then_replace)
    check(path, 2)


@pytest.mark.parametrize("keep", [None, 3])
def test_a_second_rank_of_one_run_is_refused_and_one_of_a_later_run_is_not(path, monkeypatch, keep):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 0)
    save(1, path, keep=keep)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 1)
    with pytest.raises(FileExistsError, match="rank 0 saves there, and this is rank 1"):
        save(2, path, keep=keep)
    check(path, 1)
    os.utime(next(path.rglob("state.json")), (0, 0))
    save(2, path, keep=keep)
    check(path, 2)
