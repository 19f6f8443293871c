# SPDX-License-Identifier: MIT
"""With the programs that people load models with."""

import os
import subprocess
import sys

import pytest
import safetensors.torch
import torch

import pinstage
from support import HAS_GPU, noise

DEVICE = "cuda" if HAS_GPU else "cpu"


def test_a_transformers_model_gives_the_logits_that_it_does_with_safetensors(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 4}
    config = transformers.LlamaConfig(vocab_size=4000, num_attention_heads=4, **sizes)
    model = transformers.LlamaForCausalLM(config).to(DEVICE, torch.bfloat16).eval()
    model.save_pretrained(tmp_path, max_shard_size="2MB")
    tokens = torch.randint(4000, (2, 32), device=DEVICE)

    def logits(tensors):
        for parameter in model.parameters():
            parameter.data.zero_()
        model.load_state_dict(tensors, assign=True)
        return model(tokens).logits.detach()

    theirs = {}
    for shard in tmp_path.glob("*-of-*.safetensors"):
        theirs |= safetensors.torch.load_file(shard, DEVICE)
    expected = logits(theirs)
    assert expected.std() > 0
    assert torch.equal(logits(pinstage.load_file(tmp_path, DEVICE)), expected)


WORKER = """
import os, pathlib, sys, time, pinstage
def disk_bytes():
    return int(pathlib.Path("/proc/self/io").read_text().split("read_bytes:")[1].split()[0])
directory, device = pathlib.Path(sys.argv[1]), sys.argv[2]
options = {"device": device, "framework": "pt" if device == "cuda" else "np"}
int(pinstage.load_file(directory / "small", **options)["w"].sum())
(directory / f"ready{os.environ['RANK']}").touch()
while len(list(directory.glob("ready*"))) < 4:
    time.sleep(0.001)
before = disk_bytes()
tensors = pinstage.load_file(directory / "model", **options)
read = disk_bytes() - before
total = sum(int(tensor.sum()) for tensor in tensors.values())
(directory / f"result{os.environ['RANK']}").write_text(f"{read} {total}")
"""


def test_four_processes_under_torchrun_read_a_cold_file_from_the_disk_about_once(tmp_path):
    values = noise(2 << 20)
    tensors = {str(number): values for number in range(256 if HAS_GPU else 16)}
    pinstage.save_file(tensors, tmp_path / "model")
    pinstage.save_file({"w": values}, tmp_path / "small")
    with open(tmp_path / "model") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    (tmp_path / "worker.py").write_text(WORKER)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=4"]
    torchrun += ["--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, tmp_path / "worker.py", tmp_path, DEVICE], check=True, timeout=300)

    results = [list(map(int, path.read_text().split())) for path in tmp_path.glob("result*")]
    assert [total for _, total in results] == [len(tensors) * int(values.sum())] * 4
    times = sum(read for read, _ in results) / (len(tensors) * values.nbytes)
    (tmp_path / "model").unlink()
    if times < 0.5:
        pytest.skip("the scratch files are not on a disk whose reads are counted")
    print(f"the file was read {times:.3f} times")
    assert times < 1.1
