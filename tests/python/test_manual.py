# SPDX-License-Identifier: MIT
"""The manual and the README, held against the package."""

import inspect
import re
from pathlib import Path

import numpy as np
import torch
from record_files import write_tar

import pinstage
from support import HAS_GPU, noise, same

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "man/man7/pinstage-python.7").read_text()
NEVER_CALLED = ("LazyTensor", "Report", "SafetensorError", "Transfer")


def call_of(name, function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"')


def test_the_page_has_every_public_name_with_its_parameters():
    text = " ".join(PAGE.split())
    wanted = []
    for name in set(pinstage.__all__) - {"__version__"}:
        item = getattr(pinstage, name)
        wanted.append(name if name in NEVER_CALLED else call_of(name, item))
        for key, member in vars(item).items() if inspect.isclass(item) else ():
            if not key.startswith("_"):
                wanted.append(call_of(key, member) if callable(member) else f"{key} ")
    assert len(wanted) > 30
    assert [each for each in wanted if each not in text] == []


def run(examples, **names):
    """Gives the variables that they leave, and the arguments of each call of step()."""
    steps = []
    names |= {"pinstage": pinstage, "torch": torch, "step": lambda *batch: steps.append(batch)}
    for example in examples:
        exec(example if HAS_GPU else example.replace('"cuda"', '"cpu"'), names)
    return names, [torch.cat(column).cpu().numpy() for column in zip(*steps, strict=True)]


def make_model():
    model = {name: torch.randn(512, 256, dtype=torch.bfloat16) for name in ("gate", "up")}
    Path("model").mkdir()
    pinstage.save_file(model, "model/model.safetensors")
    return model


def test_the_examples_of_the_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, images, scan = make_model(), noise((1000, 8, 8)), noise((64, 256, 256), "float32")
    np.save("images.npy", images)
    np.save("labels.npy", np.arange(1000))
    Path("scan.raw").write_bytes(bytes(512) + scan.tobytes())
    names, (x, y) = run(re.findall("```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S))
    assert torch.equal(pinstage.load_file("copy.safetensors")["up"], model["up"])
    assert sorted(y) == list(range(1000))
    same(x, images[y])
    same(names["volume"].cpu().numpy(), scan)


def test_the_examples_of_the_page(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(pinstage.configure)
    model, images, scan = make_model(), noise((200, 3, 8, 8), "uint8"), noise((4, 8, 8), "int16")
    np.save("images.npy", images)
    np.save("labels.npy", np.arange(200))
    np.arange(50 * 1024 + 1, dtype="uint16").tofile("tokens.bin")
    Path("scan.raw").write_bytes(bytes(512) + scan.tobytes())
    np.save("volume.npy", volume := noise((2, 20, 30, 40), "uint8"))
    np.save("mask.npy", volume[1])
    (table := noise((1000, 64), "float32")).tofile("table.bin")
    write_tar("train-0.tar", [("a.jpg", b"JPEG"), ("a.cls", b"17")])
    sections = PAGE[PAGE.index(".Sh LOADING TENSORS") : PAGE.index(".Sh ENVIRONMENT")]
    examples = re.findall(r"\.Bd .*?\n(.*?)\.Ed", sections, re.S)
    names, (x, y) = run([each for each in examples if "patch" not in each], rank=1)

    for name in "tensors", "placed", "wide", "opened", "again":
        assert torch.equal(names[name]["gate"].cpu().float(), model["gate"].float())
    assert torch.equal(names["share"]["up"].cpu(), model["up"][256:])
    assert torch.equal(names["fused"].cpu(), torch.cat([model["gate"][256:], model["up"][256:]]))
    same(names["scan"].cpu().numpy(), scan.astype("float32"))
    torch.testing.assert_close(names["voxels"][:, 1], names["classes"] / 255)
    assert names["classes"][0, 0, 0, 0] == volume[1][names["where"][0].start[1:]]
    table[[7, 512, -1]] *= 2
    same(np.fromfile("table.bin", "float32"), table.ravel())
    same(names["corner"].cpu().numpy(), table[:100:2, 32:].astype("float16"))
    for name in "scan.npy", "backup.npy", "pinned.npy":
        same(np.load(name), scan)
    same(x, images[y])
    assert (bytes(names["encoded"][0].tolist()), names["numbers"]) == (b"JPEG", [17])
    assert len(names["rest"]) == len(names["loader"]) - 1
    normalised = (torch.tensor(images[:64]) / 255 - names["mean"]) / names["std"]
    torch.testing.assert_close(names["normalised"].cpu(), normalised)
    assert sum(map(sum, names["origins"])) == 250
    assert torch.equal(names["targets"], names["inputs"] + 1)
