# SPDX-License-Identifier: MIT
"""The example that trains from JPEG shards."""

import runpy
from pathlib import Path

import torch
import torchvision
from record_files import write_tar

from support import noise

EXAMPLE = Path(__file__).parents[3] / "tools/python/examples/train_resnet.py"


def test_a_run_that_is_stopped_gives_the_losses_of_an_unbroken_one(tmp_path, monkeypatch, capsys):
    members = []
    for number in range(13):
        jpeg = torchvision.io.encode_jpeg(torch.tensor(noise((3, 30 + number, 40), "uint8")))
        members += [(f"{number}.jpg", jpeg.numpy().tobytes()), (f"{number}.cls", b"%d" % number)]
    write_tar(tmp_path / "a.tar", members[:10])
    write_tar(tmp_path / "b.tar", members[10:])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")

    def train(checkpoint, steps):
        arguments = f"*.tar --classes 13 --batch 4 --size 32 --checkpoint {checkpoint} --steps"
        monkeypatch.setattr("sys.argv", ["train_resnet.py", *arguments.split(), str(steps)])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    unbroken = train("one.pt", 5)
    assert len({line.split()[-1] for line in unbroken}) == 5
    assert train("two.pt", 2) + train("two.pt", 3) + train("two.pt", 5) == unbroken
