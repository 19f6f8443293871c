# SPDX-License-Identifier: MIT
"""GGUF's metadata and types, from files that the gguf package wrote."""

import math
import struct

import gguf
import numpy as np
import pytest

import pinstage
from support import noise, same

Kind = gguf.GGUFValueType
FLOATS = [0.1, -0.0, 1.0, 1e-45, 3.4e38, math.inf, -math.inf, math.nan, -math.nan]


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
def test_metadata_has_the_exact_bytes_and_floats(path, order):
    tokens = [b"\xe9\x87", b"\xff", b"?", "é\0".encode(), b"\xed\xa0\x80", b'{"bytes":"ff"}', b""]
    writer = gguf.GGUFWriter(path, "llama", endianess=order)
    writer.add_token_list(tokens)
    writer.add_key_value("raw", b"a\0\xff", Kind.STRING)
    writer.add_key_value("nested", [[b"\x80"], [math.inf]], Kind.ARRAY)
    writer.add_key_value("narrow", FLOATS, Kind.ARRAY, Kind.FLOAT32)
    writer.add_key_value("wide", FLOATS, Kind.ARRAY, Kind.FLOAT64)
    writer.add_float32("alone", -math.inf)
    writer.add_uint64("large", 2**64 - 1)
    finish(writer)
    found = pinstage.safe_open(path, "np").metadata()
    assert found["tokenizer.ggml.tokens"] == [
        b"\xe9\x87", b"\xff", "?", "é\0", b"\xed\xa0\x80", '{"bytes":"ff"}', ""
    ]  # fmt: skip
    assert (found["raw"], found["nested"]) == (b"a\0\xff", [[b"\x80"], [math.inf]])
    assert (found["alone"], found["large"]) == (-math.inf, 2**64 - 1)
    same(np.array(found["wide"]), np.array(FLOATS))
    same(np.array(found["narrow"]), np.array(FLOATS, "float32").astype("float64"))


def write_with_type(path, number, columns, stored):
    """The package may not know the type, so its number and the row's length are put in later."""
    tensors = {"before": noise(8, "float32"), "odd": stored, "after": noise(8, "float32")}
    writer = gguf.GGUFWriter(path, "llama")
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    finish(writer)
    rows, data = len(stored), path.read_bytes()
    old = struct.pack("<3sIQQI", b"odd", 2, stored.shape[1], rows, gguf.GGMLQuantizationType.I8)
    assert old in data
    path.write_bytes(data.replace(old, struct.pack("<3sIQQI", b"odd", 2, columns, rows, number)))
    return tensors


def test_q2_0_loads_as_blocks_of_64_elements_in_18_bytes(path):
    blocks = write_with_type(path, 42, 128, noise((4, 36), "int8"))["odd"].view("uint8")
    tensor = pinstage.safe_open(path, "np")["odd"]
    assert (tensor.dtype, tensor.shape) == ("Q2_0", (4, 128))
    same(tensor.read(), blocks)
    same(tensor[1:, 64:].read(), blocks[1:, 18:])


def test_a_tensor_of_an_unknown_type_refuses_only_itself(path):
    tensors = write_with_type(path, 999, 1 << 40, noise((4, 36), "int8"))
    file = pinstage.safe_open(path, "np")
    assert (list(file), file["odd"].shape) == (list(tensors), (4, 1 << 40))
    same(file.get_tensor("after"), tensors["after"])
    assert list(dict(file.tensors(lambda name: name != "odd"))) == ["before", "after"]
    for load in [
        file.get_tensors,
        file.tensors,
        file["odd"][0].read,
        lambda: file.get_tensor("odd"),
        lambda: file["odd"][0, :4].read_into(bytearray(4)),
    ]:
        with pytest.raises(ValueError, match="'odd'.*unknown.*names="):
            load()
