# SPDX-License-Identifier: MIT
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from comparison import both, compare, logits, rewrite, stored_bytes, tiny_llama


def save_adapter(base, path, **options):
    config = LoraConfig(r=4, init_lora_weights=False, **options)
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(path)


@pytest.fixture
def paths(tmp_path):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    tiny_llama().save_pretrained(base)
    save_adapter(base, adapter, modules_to_save=["norm"])
    return base, adapter


def loader(base, adapter, to):
    def load():
        model = AutoModelForCausalLM.from_pretrained(base, device_map=to[0], dtype=to[1])
        options = {"autocast_adapter_dtype": False, "torch_device": to[0]}
        return PeftModel.from_pretrained(model, adapter, **options)

    return load


@pytest.mark.hub
def test_an_adapter_on_a_model_of_the_hub(tmp_path, to):
    save_adapter("distilbert/distilgpt2", tmp_path, fan_in_fan_out=True)
    report = compare(loader("distilbert/distilgpt2", tmp_path, to), logits)
    assert report.bytes == 4 * 81_912_576 + stored_bytes(tmp_path)


def test_an_adapter_with_modules_of_its_own(paths, to):
    report = compare(loader(*paths, to), logits)
    assert report.bytes == sum(map(stored_bytes, paths))
    assert "\n  peft: " in str(report)


def test_an_adapter_that_transformers_loads(tmp_path, to):
    tiny_llama().save_pretrained(base := tmp_path / "base")
    save_adapter(base, tmp_path)
    options = {"device_map": to[0], "dtype": to[1]}
    report = compare(lambda: AutoModelForCausalLM.from_pretrained(tmp_path, **options), logits)
    assert report.bytes == stored_bytes(base) + stored_bytes(tmp_path)


def test_missing_and_unexpected_keys_are_reported_as_before(paths):
    def damage(state):
        key = next(key for key in state if "lora_A" in key)
        state[key.replace("layers.0", "layers.7")] = state.pop(key)

    def load():
        model = loader(*paths, ("cpu", torch.bfloat16))()
        return model.load_adapter(paths[1], "second", torch_device="cpu")

    rewrite(paths[1] / "adapter_model.safetensors", damage)
    with pytest.warns(UserWarning, match="missing adapter keys"):
        actual, expected, _ = both(load)
    assert actual == expected
    assert (len(actual.missing_keys), len(actual.unexpected_keys)) == (1, 1)
