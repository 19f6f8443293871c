# SPDX-License-Identifier: MIT
import pytest
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
from transformers import BertConfig, BertModel, BertTokenizer

from comparison import compare, stored_bytes

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def encode(model):
    return model.encode(["a link", "a model at the speed of a link"], convert_to_tensor=True)


def loader(name, to):
    options = {"dtype": to[1]}
    return lambda: SentenceTransformer(str(name), device=to[0], model_kwargs=options)


@pytest.mark.hub
def test_a_model_of_the_hub(to):
    path = hf_hub_download(NAME, "model.safetensors")
    report = compare(loader(NAME, to), encode)
    assert report.bytes == stored_bytes(path, lambda _, tensor: tensor.is_floating_point())
    assert "\n  sentence_transformers: " in str(report)


@pytest.fixture
def saved(tmp_path):
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] a link model".split()
    sizes = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 1}
    BertModel(BertConfig(vocab_size=8, **sizes)).save_pretrained(tmp_path / "bert")
    BertTokenizer(vocab={word: at for at, word in enumerate(words)}).save_pretrained(
        tmp_path / "bert"
    )
    modules = [Transformer(str(tmp_path / "bert")), Pooling(24), Dense(24, 5)]
    SentenceTransformer(modules=modules, device="cpu").save(
        str(tmp_path / "model"), create_model_card=False
    )
    return tmp_path / "model"


def test_a_model_with_a_dense_layer(saved, to):
    assert compare(loader(saved, to), encode).bytes == stored_bytes(saved)


def test_without_a_cast_the_cpu_keeps_its_mapping(saved):
    assert compare(loader(saved, ("cpu", torch.float32)), encode).bytes == 0
