# SPDX-License-Identifier: MIT
import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import hf_hub_download

from comparison import both, compare, has_reason, moved_to, rewrite, stored_bytes


def classify(model):
    weight = next(model.parameters())
    image = torch.linspace(-1, 1, weight.shape[1] * 32 * 32).view(1, -1, 32, 32)
    return model.eval()(image.to(weight))


def pretrained(to, **options):
    return timm.create_model("resnet18.a1_in1k", True, device=to[0], dtype=to[1], **options)


@pytest.mark.hub
def test_a_model_of_the_hub(to):
    path = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    report = compare(lambda: pretrained(to), classify)
    assert report.bytes == stored_bytes(path, moved_to(to[0]))
    assert "\n  timm: " in str(report)


@pytest.mark.hub
def test_a_model_of_the_hub_with_a_new_stem_and_head(to):
    report = compare(lambda: pretrained(to, in_chans=1, num_classes=7), classify)
    assert 44e6 < report.bytes < 45e6


@pytest.fixture
def checkpoint(tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), path)
    return path


def load(checkpoint, to, **options):
    model = timm.create_model("test_resnet").to(*to)
    model.keys = timm.models.load_checkpoint(model, str(checkpoint), **options)
    return model


def test_a_checkpoint(checkpoint, to):
    for device in "cpu", to[0]:
        report = compare(lambda device=device: load(checkpoint, to, device=device), classify)
        assert report.bytes == stored_bytes(checkpoint, moved_to(to[0]))


def test_missing_and_unexpected_keys_are_reported_as_before(checkpoint, to):
    rewrite(checkpoint, lambda state: state.update(stranger=state.pop("fc.bias")))
    actual, expected, _ = both(lambda: load(checkpoint, to, strict=False))
    assert actual.keys == expected.keys == (["fc.bias"], ["stranger"])


def test_an_unknown_version_takes_the_librarys_path(checkpoint, to, monkeypatch):
    monkeypatch.setattr("timm.__version__", "2.0.0")
    report = compare(lambda: load(checkpoint, to))
    assert report.bytes == 0 and has_reason(report, "version 2.0.0 of timm")
