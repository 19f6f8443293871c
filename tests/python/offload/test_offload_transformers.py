# SPDX-License-Identifier: MIT
"""offload() on the models of transformers, against from_pretrained()."""

import re
from pathlib import Path

import pytest
import torch
import transformers
from offloading import identical, loaded_bytes, on_each_device

import pinstage
from support import HAS_GPU

SIZES = {
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
CAUSAL, SEQUENCES = transformers.AutoModelForCausalLM, transformers.AutoModelForSeq2SeqLM
T5 = {"vocab_size": 300, "d_model": 64, "d_ff": 96, "d_kv": 16, "num_layers": 2, "num_heads": 4}
MODELS = {
    "llama": (CAUSAL, SIZES | {"tie_word_embeddings": True}),
    "mixtral": (CAUSAL, SIZES | {"num_local_experts": 3}),  # The files have each expert apart.
    "t5": (SEQUENCES, T5 | {"decoder_start_token_id": 0}),
}


def save(name, folder, device):
    kind, sizes = MODELS[name]
    config = transformers.AutoConfig.for_model(name, **sizes)
    torch.manual_seed(0)
    kind.from_config(config, dtype=torch.bfloat16).save_pretrained(folder, max_shard_size="200KB")
    return kind.from_pretrained(folder).to(device), kind, config


def generate(model, device):
    ids = torch.arange(3, 13, device=device).view(2, 5)
    options = {"output_logits": True, "return_dict_in_generate": True, "do_sample": False}
    return torch.stack(model.generate(ids, min_new_tokens=4, max_new_tokens=4, **options).logits)


@on_each_device
@pytest.mark.parametrize("name", MODELS)
def test_generate_gives_the_logits_of_from_pretrained(tmp_path, name, device):
    real, kind, config = save(name, tmp_path, device)
    with torch.device("meta"):
        model = kind.from_config(config, dtype=torch.bfloat16).eval()
    with pinstage.offload(model, tmp_path, device=device, budget_bytes=130_000) as running:
        assert model.device.type == device
        identical(generate(model, device), generate(real, device))
        with torch.inference_mode():
            identical(generate(model, device), generate(real, device))
    assert loaded_bytes(running) > 8 * 100_000


def test_a_model_whose_ties_accelerate_has_undone_is_tied_again(tmp_path):
    from accelerate import init_empty_weights

    real, kind, config = save("llama", tmp_path, "cpu")
    with init_empty_weights():
        model = kind.from_config(config, dtype=torch.float32).eval()
    with pinstage.offload(model, tmp_path, device="cpu", budget_bytes=99_000, dtype="bfloat16"):
        identical(generate(model, "cpu"), generate(real, "cpu"))


@on_each_device
@pytest.mark.parametrize("differs", [False, True])
def test_a_tie_holds_unless_the_files_contradict_it(tmp_path, differs, device):
    _, kind, config = save("t5", tmp_path / "tied", "cpu")
    state = pinstage.load_file(tmp_path / "tied", device="cpu")
    state["lm_head.weight"] = state["shared.weight"].clone()
    state["lm_head.weight"][-1] += differs
    config.save_pretrained(tmp_path)
    pinstage.save_file(state, tmp_path / "model.safetensors")
    real = kind.from_pretrained(tmp_path, dtype=torch.bfloat16).to(device)
    with torch.device("meta"):
        model = kind.from_config(config, dtype=torch.bfloat16).eval()
    with pinstage.offload(model, tmp_path, device=device, budget_bytes=130_000):
        assert (model.lm_head.weight is not model.shared.weight) == differs
        identical(model.shared.weight.clone(), real.shared.weight.clone())
        identical(generate(model, device), generate(real, device))
    assert model.lm_head.weight is model.shared.weight


@pytest.mark.parametrize(("made", "asked"), [(torch.float32, torch.float16), (torch.float16, None)])
def test_weights_that_would_overflow_in_16_bits_stay_in_32(tmp_path, made, asked):
    _, kind, config = save("t5", tmp_path, "cpu")
    real = kind.from_pretrained(tmp_path, dtype=torch.float16)
    with torch.device("meta"):
        model = kind.from_config(config, dtype=made).eval()
    with pinstage.offload(model, tmp_path, device="cpu", budget_bytes=130_000, dtype=asked):
        assert {each.dtype for each in model.parameters()} == {torch.float16, torch.float32}
        identical(generate(model, "cpu"), generate(real, "cpu"))


def test_the_example_of_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    device, prompt = "cuda" if HAS_GPU else "cpu", torch.tensor([[5, 6, 7]])
    real, _, _ = save("llama", "model", device)
    page = (Path(__file__).parents[3] / "man/man7/pinstage-offload.7").read_text()
    example = re.findall(r"\.Bd -literal -offset indent\n(.*?)\.Ed", page, re.S)[0]
    names = {"pinstage": pinstage, "torch": torch, "transformers": transformers, "prompt": prompt}
    exec(example.replace("cuda", device), names)
    identical(names["tokens"], real.generate(prompt.to(device), max_new_tokens=8))
    assert names["stats"].resident_bytes > 200_000
