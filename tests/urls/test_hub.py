# SPDX-License-Identifier: MIT
import os
import pathlib
import re
import subprocess
import sys

import pytest
import safetensors.numpy

from helpers import (
    MIB,
    fetch,
    fetch_in_steps,
    fetch_tensors,
    make_tensors,
    noise,
    refusal,
    report,
    same_tensors,
    shard,
)

MODEL = pathlib.Path(os.environ["PINSTAGE_TEST_URL_DEPS"]) / "model"
OLD, NEW = make_tensors(), make_tensors(seed=1)


def download(repository, *patterns):
    """Fills the local cache with the hub's own client, which reads its settings at import."""
    script = "import sys, huggingface_hub as h; h.snapshot_download(sys.argv[1], allow_patterns=sys.argv[2:] or None)"  # noqa: E501
    subprocess.run([sys.executable, "-c", script, repository, *patterns], check=True)


def test_a_real_model_loads_from_the_hub_and_from_its_cache(hub, environment):
    files = {name: (MODEL / name).read_bytes() for name in ("config.json", "model.safetensors")}
    expected = safetensors.numpy.load(files["model.safetensors"])
    hub.commit("timm/resnet18.a1_in1k", files)
    same_tensors(fetch_tensors("hf://timm/resnet18.a1_in1k"), expected)

    download("timm/resnet18.a1_in1k")
    hub.origin.log.clear()
    hub.storage.log.clear()
    same_tensors(fetch_tensors("hf://timm/resnet18.a1_in1k@main/"), expected)
    assert all(request.path.startswith("/api/") for request in hub.origin.log)

    environment["HF_HUB_OFFLINE"] = "1"
    hub.origin.log.clear()
    same_tensors(fetch_tensors("hf://timm/resnet18.a1_in1k", "--verify"), expected)
    for absent in ("timm/other", "timm/resnet18.a1_in1k@v2/", "timm/resnet18.a1_in1k/README.md"):
        assert "HF_HUB_OFFLINE is set" in refusal("load", "hf://" + absent)
    assert not hub.origin.log + hub.storage.log


def test_what_the_cache_lacks_comes_from_the_hub(hub):
    hub.commit("me/model", shard(OLD))
    download("me/model", "*.json", "model-00001*")
    hub.storage.log.clear()
    same_tensors(fetch_tensors("hf://me/model"), OLD)
    assert len({request.path for request in hub.storage.log}) == 2


def test_revisions_folders_and_data_sets(hub):
    commit = hub.commit("me/model", shard(OLD))
    for branch in ("main", "refs/pr/7", "a/b"):
        files = {f"text encoder/{name}": data for name, data in shard(NEW).items()}
        hub.commit("me/model", files, branch)
    same_tensors(fetch_tensors(f"hf://me/model@{commit}"), OLD)
    for revision in ("", "@refs/pr/7", "@a%2Fb"):
        same_tensors(fetch_tensors(f"hf://me/model{revision}/text encoder"), NEW)
    hub.commit("me/model", {"a b+%41.bin": b"data"}, kind="datasets")
    assert fetch("hf://datasets/me/model/a b+%41.bin") == b"data"
    assert "404 RevisionNotFound" in refusal("load", "hf://me/model@absent/")
    assert "404 EntryNotFound" in refusal("load", "hf://me/model/absent")


@pytest.mark.parametrize("paths", [[""], ["model.safetensors.index.json"], list(shard(OLD))[:3]])
def test_a_load_stays_with_one_commit(hub, paths):
    hub.commit("me/model", shard(OLD))
    hub.origin.spoil(
        lambda request, reply: hub.commit("me/model", shard(NEW)) and None,
        lambda request: "/revision/" in request.path,
    )
    shown = report("inspect", *(f"hf://me/model/{path}" for path in paths))
    assert len(shown["tensors"]) == len(OLD)
    assert len(hub.commits) > 1
    assert len(set(re.findall(r"hf://me/model@(\w+)", str(shown)))) == 1


def test_plain_files_that_are_open_together_come_from_one_commit(hub):
    hub.commit("me/data", {"a": b"0", "b": b"0"})

    def push(request, reply):
        hub.commit("me/data", dict.fromkeys("ab", b"%d" % len(hub.commits)))

    hub.origin.spoil(push, lambda request: "/revision/" in request.path)
    loaded = fetch("hf://me/data/a", "hf://me/data/b")
    assert loaded == 2 * loaded[:1]


def test_the_token_goes_to_the_hub_alone(hub, environment, tmp_path):
    hub.commit("me/model", shard(OLD))
    hub.token = "hf_hunter2"
    assert "401 GatedRepo" in refusal("load", "hf://me/model/")
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_text("hf_hunter2\n")
    same_tensors(fetch_tensors("hf://me/model/"), OLD)
    assert hub.storage.log
    assert not any("hunter" in str(request.headers) for request in hub.storage.log)
    environment["HF_TOKEN"] = "hf_hunter3"
    line = refusal("load", "hf://me/model/")
    assert "that the token is valid" in line
    assert "hunter" not in line


def test_a_link_that_expires_is_renewed(hub):
    data = noise(8 * MIB)
    hub.commit("me/model", {"f.bin": data})

    def expire(request, reply):
        hub.signature = 1

    hub.storage.spoil(expire)
    assert fetch_in_steps("hf://me/model/f.bin") == data
    assert len(hub.origin.log) < len(hub.storage.log) / 4


def test_the_hubs_answers_lead_nowhere_else(hub):
    hub.commit("me/model", shard(OLD))

    def link_elsewhere(request, reply):
        reply.headers["Link"] = f'<{hub.storage.url}/page>; rel="next"'

    def name_a_path(request, reply):
        reply.body = b'{"sha": "../../../../../../../../../../../../../x"}'

    hub.origin.spoil(link_elsewhere, lambda request: "/tree/" in request.path)
    assert "another host" in refusal("load", "hf://me/model/")
    hub.origin.spoil(name_a_path, lambda request: "/revision/" in request.path)
    assert "names no commit" in refusal("load", "hf://me/model/")
    assert not hub.storage.log
