# SPDX-License-Identifier: MIT
import concurrent.futures
import os

import pytest
import torch
import transformers
from transformers import AutoModelForCausalLM

import pinstage
from comparison import (
    both,
    compare,
    has_reason,
    logits,
    rewrite,
    same_weights,
    stored_bytes,
    tiny_llama,
)
from conftest import needs_gpu
from pinstage._patch import jobs

EXPERTS = {
    "vocab_size": 99,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_experts_per_tok": 2,
}


def loader(path, to, kind=AutoModelForCausalLM, **options):
    return lambda: kind.from_pretrained(path, **{"device_map": to[0], "dtype": to[1], **options})


@pytest.fixture
def llama(tmp_path):
    tiny_llama().save_pretrained(tmp_path)
    return tmp_path


@pytest.fixture
def transfers(monkeypatch):
    """The targets of each transfer that is started."""
    started, start = [], jobs._start_transfer
    monkeypatch.setattr(jobs, "_start_transfer", lambda *a: started.append(a[0]) or start(*a))
    return started


@pytest.mark.hub
def test_a_model_of_the_hub(to):
    report = compare(loader("distilbert/distilgpt2", to), logits)
    assert (
        report.bytes == 4 * 81_912_576
    )  # The file also has masks, which the model has no use for.


@pytest.mark.hub
def test_a_model_of_the_hub_that_keeps_some_weights_in_float32(to):
    load = loader("google-t5/t5-small", (to[0], torch.float16), transformers.AutoModel)
    assert compare(load).bytes > 150e6
    assert load().encoder.block[0].layer[1].DenseReluDense.wo.weight.dtype == torch.float32


def test_shards_of_a_variant_with_tied_weights_are_one_transfer(tmp_path, to, transfers):
    model = tiny_llama(tie_word_embeddings=True)
    model.generation_config.max_new_tokens = 5
    model.save_pretrained(tmp_path, max_shard_size="20KB", variant="mine")
    report = compare(loader(tmp_path, to, variant="mine"), logits)
    assert (report.bytes, report.reasons, len(transfers)) == (stored_bytes(tmp_path), [], 1)
    assert len(list(tmp_path.glob("*.safetensors"))) > 3
    with pinstage.patch():
        assert loader(tmp_path, to, variant="mine")().generation_config.max_new_tokens == 5


def test_without_a_cast_the_cpu_keeps_its_mapping(llama):
    report = compare(lambda: AutoModelForCausalLM.from_pretrained(llama), logits)
    assert report.bytes == 0
    assert has_reason(report, "stay on the CPU")


def test_a_model_that_is_moved_afterwards(llama, to):
    report = compare(lambda: AutoModelForCausalLM.from_pretrained(llama).to(*to), logits)
    assert report.bytes == stored_bytes(llama)


def test_a_file_of_torch_save_has_its_tied_weight_read_once(tmp_path, to):
    model = tiny_llama(tie_word_embeddings=True)
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    report = compare(loader(tmp_path, to), logits)
    assert (report.bytes, report.reasons) == (4 * model.num_parameters(), [])


def test_renamed_keys_and_a_prefix_that_is_dropped(llama, to):
    def rename(state):
        state.update({k.replace("mlp", "old"): state.pop(k) for k in list(state) if "mlp" in k})

    rewrite(llama / "model.safetensors", rename)
    report = compare(loader(llama, to, transformers.AutoModel, key_mapping={"old": "mlp"}))
    assert report.bytes == stored_bytes(llama, lambda name, _: name != "lm_head.weight")


def save_experts(path, kind):
    if kind == "mixtral":
        config = transformers.MixtralConfig(num_local_experts=12, **EXPERTS)
    else:
        config = transformers.Qwen3MoeConfig(num_experts=12, moe_intermediate_size=16, **EXPERTS)
    AutoModelForCausalLM.from_config(config).save_pretrained(path, max_shard_size="100KB")
    assert stored_bytes(path, lambda name, _: ".experts.11." in name)


@pytest.mark.parametrize("kind", ["mixtral", "qwen3_moe"])
def test_experts_are_filled_in_place_and_saved_apart_again(tmp_path, to, kind, transfers):
    save_experts(tmp_path, kind)
    actual, expected, report = both(loader(tmp_path, to))
    same_weights(actual, expected)
    assert torch.equal(logits(actual), logits(expected))
    assert (report.bytes, report.reasons) == (stored_bytes(tmp_path), [])
    (targets,) = transfers
    assert {each.tensor.data_ptr() for each in targets} == {
        each.data_ptr() for each in actual.parameters()
    }
    for name, model in ("actual", actual), ("expected", expected):
        model.save_pretrained(tmp_path / name)
    saved = [
        (tmp_path / name / "model.safetensors").read_bytes() for name in ("actual", "expected")
    ]
    assert saved[0] == saved[1]


@pytest.mark.parametrize("fault", ["missing", "misshapen"])
def test_a_faulty_expert_is_refused_as_before(tmp_path, to, fault):
    config = transformers.MixtralConfig(num_local_experts=3, **EXPERTS)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)

    def damage(state):
        tensor = state.pop(key := "model.layers.1.block_sparse_moe.experts.1.w3.weight")
        if fault == "misshapen":
            state[key] = tensor.view(32, 48)

    def complaint():
        with pytest.raises(RuntimeError) as error:
            loader(tmp_path, to)()
        return str(error.value)

    rewrite(tmp_path / "model.safetensors", damage)
    actual, expected, _ = both(complaint)
    assert actual == expected


def test_other_conversions_get_their_tensors_from_a_second_job(llama, to, transfers, monkeypatch):
    from transformers.core_model_loading import Chunk, Concatenate, WeightConverter

    def refit(state):
        for at in (f"model.layers.{layer}.mlp." for layer in range(2)):
            state[at + "both.weight"] = torch.cat(
                [state.pop(at + "gate_proj.weight"), state.pop(at + "up_proj.weight")]
            )
            down = state.pop(at + "down_proj.weight")
            state[at + "top.weight"], state[at + "end.weight"] = down[:5].clone(), down[5:].clone()

    def mapping(*_):
        return [
            WeightConverter("both.weight", ["gate_proj.weight", "up_proj.weight"], [Chunk(0)]),
            WeightConverter(["top.weight", "end.weight"], "down_proj.weight", [Concatenate(0)]),
        ]

    expected = loader(llama, to)()
    rewrite(llama / "model.safetensors", refit)
    monkeypatch.setattr("transformers.modeling_utils.get_model_conversion_mapping", mapping)
    with pinstage.patch() as report:
        same_weights(loader(llama, to)(), expected)
    assert report.bytes == stored_bytes(llama)
    assert [target.shape for target in transfers[1]] == [(96, 32)] * 2


def test_missing_unexpected_and_mismatched_keys_are_reported_as_before(llama, to):
    def damage(state):
        state["stranger"] = state.pop("model.layers.0.mlp.up_proj.weight")
        state["lm_head.weight"] = state["lm_head.weight"][:50]

    rewrite(llama / "model.safetensors", damage)
    load = loader(llama, to, output_loading_info=True, ignore_mismatched_sizes=True)
    actual, expected, report = both(load)
    same_weights(actual[0], expected[0])
    assert actual[1] == expected[1]
    assert all(
        len(actual[1][f"{each}_keys"]) == 1 for each in ("missing", "unexpected", "mismatched")
    )
    assert report.bytes == stored_bytes(llama, lambda name, _: name != "stranger")
    with pinstage.patch(), pytest.raises(RuntimeError, match="ignore_mismatched_sizes"):
        loader(llama, to)()


def test_a_cut_file_gets_the_librarys_error(llama, to):
    os.truncate(llama / "model.safetensors", 5000)
    with pinstage.patch(), pytest.raises(Exception, match="file not fully covered"):
        loader(llama, to)()


def test_layers_on_the_disk_stay_there(llama, to):
    device_map = dict.fromkeys(("model.embed_tokens", "model.layers.0", "model.norm"), to[0])
    device_map |= {"model.rotary_emb": to[0], "lm_head": to[0], "model.layers.1": "disk"}
    load = loader(llama, to, device_map=device_map, offload_folder=llama / "offload")
    report = compare(load, logits)
    assert report.bytes == stored_bytes(llama, lambda name, _: "layers.1" not in name)


@pytest.mark.parametrize("looks", [False, True])
def test_the_loader_waits_for_values_once_something_may_look_at_them(llama, to, monkeypatch, looks):
    def store(module, name, value):
        torch.nn.Module.__setattr__(module, name, value)

    def wait(job):
        are_set.append(not any(each.is_meta for each in models[0].parameters()))
        original(job)

    class Noted(transformers.LlamaForCausalLM):
        def post_init(self):
            super().post_init()
            models.append(self)

    models, are_set, original = [], [], jobs.Job.wait
    monkeypatch.setattr(jobs.Job, "wait", wait)
    if looks:
        monkeypatch.setattr(torch.nn.Linear, "__setattr__", store, raising=False)
    compare(loader(llama, to, Noted), logits)
    assert are_set[0] != looks


def test_a_wrong_forecast_costs_only_time(llama, to, monkeypatch):
    monkeypatch.setattr("pinstage.integrations.transformers_plan.name_of", lambda _: "float64")
    assert has_reason(compare(loader(llama, to), logits), "another device or type")


def test_a_job_that_cannot_start_is_left_to_the_library(llama, to, monkeypatch):
    def refuse(_):
        raise OSError("no driver")

    monkeypatch.setattr(jobs, "queue_of", refuse)
    report = compare(loader(llama, to), logits)
    assert report.bytes == 0
    assert report.reasons == ["transformers took its own path: no driver"]


def test_an_unknown_version_and_disable_mmap_take_the_librarys_path(llama, to, monkeypatch):
    report = compare(loader(llama, to, disable_mmap=True))
    assert report.bytes == 0 and has_reason(report, "disable_mmap")
    monkeypatch.setattr("transformers.__version__", "5.99.0")
    report = compare(loader(llama, to))
    assert report.bytes == 0 and has_reason(report, "version 5.99.0 of transformers")


def test_it_holds_in_other_threads(llama, to):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        report = compare(lambda: pool.submit(loader(llama, to)).result())
    assert report.bytes == stored_bytes(llama)


@needs_gpu
def test_the_gpu_holds_little_more_than_the_model(tmp_path):
    sizes = {"hidden_size": 1024, "moe_intermediate_size": 256, "num_hidden_layers": 8}
    with torch.device("cuda"):
        config = transformers.Qwen3MoeConfig(num_experts=64, **EXPERTS | sizes)
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(tmp_path)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    with pinstage.patch() as report:
        loader(tmp_path, ("cuda", torch.bfloat16))()
    assert report.bytes == stored_bytes(tmp_path) > 768 << 20
    assert torch.cuda.max_memory_reserved() - before <= report.bytes + (256 << 20)
