# SPDX-License-Identifier: MIT
"""Holding a patched load against the library's own."""

from pathlib import Path

import safetensors.torch
import torch

import pinstage


def same_weights(actual, expected):
    actual, expected = (each.state_dict(keep_vars=True) for each in (actual, expected))
    assert list(actual) == list(expected)
    for name, tensor in expected.items():
        assert type(actual[name]) is type(tensor), name
        assert actual[name].requires_grad == tensor.requires_grad, name
        torch.testing.assert_close(actual[name], tensor, rtol=0, atol=0, check_stride=True)
    assert _ties(actual) == _ties(expected)


def _ties(state):
    first = {}
    return [first.setdefault(each.data_ptr(), name) for name, each in state.items()]


def both(load):
    """Gives the results with and without the patch, and the report. Missing weights are random."""
    torch.manual_seed(0)
    with pinstage.patch() as report:
        actual = load()
    torch.manual_seed(0)
    return actual, load(), report


def compare(load, run=None):
    """Gives the report, once the weights, and the outputs of run(model), have proved equal."""
    actual, expected, report = both(load)
    same_weights(actual, expected)
    if run:
        with torch.no_grad():
            torch.testing.assert_close(run(actual), run(expected), rtol=0, atol=0)
    return report


def stored_bytes(path, test=lambda name, tensor: True):
    """Of the tensors in a safetensors file, or in all those of a directory."""
    files = Path(path).glob("*.safetensors") if Path(path).is_dir() else [path]
    tensors = [item for file in files for item in safetensors.torch.load_file(file).items()]
    assert tensors
    return sum(tensor.nbytes for name, tensor in tensors if test(name, tensor))


def moved_to(device):
    """A test for stored_bytes(): a cast on the CPU leaves integers where they are."""
    return lambda name, tensor: device != "cpu" or tensor.is_floating_point()


def has_reason(report, words):
    return any(words in reason for reason in report.reasons)


def rewrite(path, change):
    state = {name: each.clone() for name, each in safetensors.torch.load_file(path).items()}
    change(state)
    safetensors.torch.save_file(state, path, {"format": "pt"})


def tiny_llama(**options):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    return LlamaForCausalLM(LlamaConfig(vocab_size=99, num_hidden_layers=2, **sizes, **options))


def logits(model):
    return model(torch.arange(3, 20, device=model.device)[None]).logits
