# SPDX-License-Identifier: MIT
"""Under the patch, each library makes the same model of packed files as of their originals."""

import runpy
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import timm
import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
from sentence_transformers import SentenceTransformer
from test_diffusers import denoise, tiny_unet
from test_peft import loader, save_adapter
from test_sentence_transformers import encode
from test_sentence_transformers import saved as saved
from test_timm import load as load_timm
from transformers import AutoModelForCausalLM, MixtralConfig, MixtralForCausalLM

import pinstage
from comparison import has_reason, logits, same_weights, stored_bytes, tiny_llama

pack_plainly = runpy.run_path(Path(__file__).parents[1] / "python/packed_files.py")["pack_plainly"]


@pytest.fixture
def compare(tmp_path_factory):
    def compare(directory, load, run=None):
        """Gives the report, once load() has given the same for a packed copy of the directory."""
        packed = shutil.copytree(directory, tmp_path_factory.mktemp("packed"), dirs_exist_ok=True)
        for path in packed.rglob("*.safetensors"):
            with safetensors.safe_open(path, "pt") as file:
                pinstage.save_file(file.get_tensors(), path, file.metadata(), pack=True)
        for path in packed.rglob("*.bin"):
            pack_plainly(path)
        with pinstage.patch() as report:
            actual = load(packed)
        expected = load(directory)
        same_weights(actual, expected)
        if run:
            with torch.no_grad(), pinstage.patch():
                torch.testing.assert_close(run(actual), run(expected), rtol=0, atol=0)
        return report

    return compare


def causal(**options):
    return lambda path: AutoModelForCausalLM.from_pretrained(path, **options)


def unet(**options):
    return lambda path: UNet2DModel.from_pretrained(path, **options)


def test_transformers_with_shards(tmp_path, compare, to):
    tiny_llama(tie_word_embeddings=True).save_pretrained(tmp_path, max_shard_size="20KB")
    for options in {}, {"device_map": to[0], "dtype": to[1]}:
        report = compare(tmp_path, causal(**options), logits)
        assert (report.bytes, report.reasons) == (stored_bytes(tmp_path), [])


def test_transformers_with_experts(tmp_path, compare, to):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4}
    MixtralForCausalLM(MixtralConfig(vocab_size=99, **sizes, **heads)).save_pretrained(tmp_path)
    report = compare(tmp_path, causal(device_map=to[0], dtype=to[1]))
    assert report.bytes == stored_bytes(tmp_path)


def test_transformers_on_its_own_paths(tmp_path, compare, monkeypatch):
    tiny_llama().save_pretrained(model := tmp_path / "model")
    assert has_reason(compare(model, causal(disable_mmap=True)), "disable_mmap")
    device_map = {"model": "cpu", "lm_head": "disk"}
    compare(model, causal(device_map=device_map, offload_folder=tmp_path / "offload"), logits)
    monkeypatch.setattr("transformers.__version__", "6.0.0")
    assert has_reason(compare(model, causal()), "version 6.0.0")


def test_transformers_with_a_file_of_torch_save(tmp_path, compare, to):
    model = tiny_llama()
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    for options in {}, {"device_map": to[0], "dtype": to[1]}:
        compare(tmp_path, causal(**options), logits)


@pytest.mark.parametrize("max_shard_size", ["200KB", "1GB"])
def test_diffusers(tmp_path, compare, to, max_shard_size):
    tiny_unet().save_pretrained(tmp_path, max_shard_size=max_shard_size)
    for options in {}, {"device_map": {"": to[0]}, "torch_dtype": to[1]}:
        report = compare(tmp_path, unet(**options), denoise)
        assert (report.bytes, report.reasons) == (stored_bytes(tmp_path), [])


@pytest.mark.parametrize("max_shard_size", ["200KB", "1GB"])
def test_diffusers_on_its_own_paths(tmp_path, compare, monkeypatch, max_shard_size):
    model = tiny_unet()
    model.save_pretrained(path := tmp_path / "model", max_shard_size=max_shard_size)
    compare(path, unet(low_cpu_mem_usage=False))
    compare(path, unet(disable_mmap=True))
    device_map = {name: "cpu" for name, _ in model.named_children()} | {"mid_block": "disk"}
    offloaded = unet(device_map=device_map, offload_folder=tmp_path / "offload")
    compare(path, offloaded, denoise)
    monkeypatch.setattr("diffusers.__version__", "1.0.0")
    assert has_reason(compare(path, unet()), "version 1.0.0")


@pytest.mark.parametrize("is_safetensors", [True, False])
def test_a_pipeline_of_diffusers(tmp_path, compare, to, is_safetensors):
    pipeline = DDPMPipeline(tiny_unet(), DDPMScheduler())
    pipeline.save_pretrained(tmp_path, safe_serialization=is_safetensors)
    compare(tmp_path, lambda path: DDPMPipeline.from_pretrained(path).to(*to).unet)


def test_peft(tmp_path, compare, to):
    tiny_llama().save_pretrained(tmp_path / "base")
    save_adapter(tmp_path / "base", tmp_path / "lora", modules_to_save=["norm"])
    compare(tmp_path, lambda path: loader(path / "base", path / "lora", to)(), logits)
    compare(tmp_path / "lora", causal(device_map=to[0], dtype=to[1]), logits)


@pytest.mark.parametrize("name", ["model.safetensors", "model.bin"])
def test_timm(tmp_path, compare, to, name):
    save = torch.save if name == "model.bin" else safetensors.torch.save_file
    save(timm.create_model("test_resnet").state_dict(), tmp_path / name)
    compare(tmp_path, lambda path: load_timm(path / name, to, device=to[0]))


def test_sentence_transformers(saved, compare, to):
    def load(path):
        return SentenceTransformer(str(path), device=to[0], model_kwargs={"dtype": to[1]})

    assert compare(saved, load, encode).bytes == sum(map(stored_bytes, [saved, saved / "2_Dense"]))
