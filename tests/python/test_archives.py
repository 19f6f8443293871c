# SPDX-License-Identifier: MIT
"""PyTorch's and NumPy's archives, as those libraries write them."""

import argparse
import collections
import os
import random
import warnings
import zipfile

import numpy as np
import pytest
import torch

import pinstage
from support import HAS_GPU

DEVICE = "cuda" if HAS_GPU else "cpu"

Pair = collections.namedtuple("Pair", "first second")


class Tagged(torch.Tensor):
    pass


class MakesDirectory:
    def __init__(self, *arguments):
        self.arguments = arguments

    def __reduce__(self):
        return os.mkdir, self.arguments


@pytest.fixture(params=["zip", "legacy"])
def save(request, tmp_path):
    def save(value, name="model.pt", **options):
        is_zip = request.param == "zip"
        torch.save(value, tmp_path / name, _use_new_zipfile_serialization=is_zip, **options)
        return tmp_path / name

    return save


def bytes_of(tensor):
    flat = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach()).reshape(-1)
    return flat.view(torch.uint8).numpy().tobytes()


def check(path, expected):
    loaded = pinstage.load_file(path, DEVICE)
    assert sorted(loaded) == sorted(expected)
    for name, tensor in expected.items():
        assert (loaded[name].dtype, loaded[name].shape) == (tensor.dtype, tensor.shape), name
        assert bytes_of(loaded[name]) == bytes_of(tensor), name


def count(*shape):
    return torch.arange(int(np.prod(shape)), dtype=torch.float32).reshape(shape)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_every_type_loads_under_every_protocol(save, protocol):
    names = """uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64
        complex64 complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz""".split()
    raw = torch.randint(256, (3, 64), dtype=torch.uint8)
    tensors = {name: raw.clone().view(getattr(torch, name))[1:] for name in names}
    tensors |= {"bool": raw > 99, "scalar": torch.tensor(1.5), "empty": torch.empty(0, 3)}
    check(save(tensors, pickle_protocol=protocol), tensors)


def test_the_oldest_binary_protocol_loads(tmp_path):
    tensors = {"w": torch.nn.Parameter(count(2, 3))}
    torch.save(tensors, tmp_path / "model.pt", pickle_protocol=1)
    check(tmp_path / "model.pt", tensors)


def test_views_of_one_storage_have_their_own_values(save):
    base = count(6, 8, 10)
    views = {
        "whole": base,
        "tied": base,
        "offset": base[2],
        "transposed": base[1].T,
        "permuted": base.permute(1, 2, 0),
        "stepped": base[1::2, ::3, 4:],
        "diagonal": base[3].diagonal(),
        "windows": base.flatten().unfold(0, 7, 2),
        "rows": base[0, 1].expand(5, 10),
        "columns": base[0, :, 2:3].expand(8, 5),
        "middle": base[:, :1].expand(6, 4, 10),
        "constant": base[1, 2, 3].expand(3, 4),
        "past_the_end": base[6:],
        "channels_last": count(4, 3, 5, 5).contiguous(memory_format=torch.channels_last),
    }
    check(save(views), views)


def test_tied_weights_come_back_tied_and_other_views_apart(save):
    base = count(4, 4)
    saved = {"a": base, "b": base.detach(), "c": base, "flat": base.view(16), "turned": base.T}
    path = save(saved | {"twin": base.clone()})
    for dtype in None, torch.float16:
        loaded = pinstage.load_file(path, DEVICE, dtype=dtype)
        loaded["a"].fill_(-1)
        assert {name for name, each in loaded.items() if each.min() < 0} == {"a", "b", "c"}
    loaded = pinstage.load_file(path, framework="np", names=list("abc"), slices={"a": 1})
    assert loaded["a"].tolist() == base[1].tolist()
    assert loaded["c"].tolist() == base.tolist()
    assert np.shares_memory(loaded["b"], loaded["c"])


def test_permuted_tensors_keep_the_order_of_their_axes(save):
    views = {
        "channels_last": count(4, 3, 5, 6).contiguous(memory_format=torch.channels_last),
        "volume": count(2, 3, 4, 5, 6).contiguous(memory_format=torch.channels_last_3d),
        "permuted": count(6, 8, 10).permute(1, 2, 0),
    }
    path = save(views)
    loaded = pinstage.load_file(path, DEVICE, dtype=torch.float64)
    with pinstage.safe_open(path, "np") as file:
        for name, view in views.items():
            assert loaded[name].stride() == view.stride()
            assert torch.equal(loaded[name].cpu(), view.double())
            part = torch.from_numpy(file[name][1].read())
            assert part.stride() == view[1].clone().stride()
            assert torch.equal(part, view[1])


def test_random_views_and_their_slices_equal_pytorchs(save):
    choose, storage, views = random.Random(1), count(4000), {}
    for number in range(150):
        shape = [choose.randint(1, 5) for _ in range(choose.randint(1, 5))]
        strides = [choose.choice([0, 1, 1, 2, 5, 25, choose.randrange(150)]) for _ in shape]
        views[str(number)] = storage.as_strided(shape, strides, choose.randrange(100))
    path = save(views)
    check(path, views)
    with pinstage.safe_open(path, device=DEVICE) as file:
        for name, view in views.items():
            box = tuple(slice(choose.randrange(n), None, choose.randint(1, 2)) for n in view.shape)
            assert torch.equal(file.get_slice(name)[box].cpu(), view[box]), view.stride()


def test_a_checkpoint_gives_dotted_names_and_other_objects_are_passed_over(save, tmp_path):
    model = torch.nn.Linear(3, 2)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    model(count(4, 3)).sum().backward()
    optimiser.step()
    options = argparse.Namespace(rate=0.1, sizes={1, 2}, seed=2**80, mean=np.ones(3))
    options.parent = options
    first, second = count(2), count(3)
    path = save(
        {
            "state_dict": model.state_dict(),
            "optimizer_states": [optimiser.state_dict()],
            "pair": Pair(first, second),
            "options": options,
            (1, 2): b"bytes",
            "trap": MakesDirectory(str(tmp_path / "ran")),
        },
        "last.ckpt",
    )
    expected = {f"state_dict.{name}": tensor for name, tensor in model.state_dict().items()}
    for number, state in optimiser.state_dict()["state"].items():
        expected[f"optimizer_states.0.state.{number}.momentum_buffer"] = state["momentum_buffer"]
    check(path, expected | {"pair.0": first, "pair.1": second})
    assert not (tmp_path / "ran").exists()


def test_a_whole_module_has_the_names_of_its_state_dict(save):
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
    model.append(model[0])
    check(save(model), model.state_dict())


def test_parameters_and_subclasses_load_with_the_tensors_among_their_attributes(save):
    parameter, tagged = torch.nn.Parameter(count(2, 2)), count(5).as_subclass(Tagged)
    parameter.scale = count(1)
    expected = {"p": parameter, "p.scale": parameter.scale, "t": count(5)}
    check(save({"p": parameter, "t": tagged}), expected)


def test_a_tensor_that_is_saved_alone_is_named_after_its_file(save):
    check(save(count(3), "means.v2.pt"), {"means.v2": count(3)})


def test_four_bit_floats_have_the_shape_that_safetensors_gives_them(save):
    raw = torch.randint(256, (4, 6), dtype=torch.uint8)
    with pinstage.safe_open(save({"w": raw.view(torch.float4_e2m1fn_x2)[1:, 2:]})) as file:
        assert (file["w"].dtype, file["w"].shape) == ("F4", (3, 8))
        assert torch.equal(file.get_tensor("w").view(torch.uint8), raw[1:, 2:])


def test_a_type_that_is_not_known_refuses_only_its_tensor(save):
    odd = torch.zeros(4, dtype=torch.int16).view(torch.bits16)
    path = save({"odd": odd, "w": count(3)})
    assert torch.equal(pinstage.load_file(path, "cpu", names="w")["w"], count(3))
    with pytest.raises(ValueError, match="bits16"):
        pinstage.load_file(path)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: count(3).to_sparse(), "'odd'.*sparse"),
        (lambda: torch.quantize_per_tensor(count(3), 1.0, 0, torch.qint8), "'odd'.*quantised"),
        (lambda: torch.empty(3, device="meta"), "'odd'.*meta"),
        (lambda: torch.ones(2, dtype=torch.complex64).conj(), "'odd'.*resolve_conj"),
        (lambda: count(3).untyped_storage(), "cannot be listed"),
        (lambda: {0.5: count(3)}, "cannot be listed"),
        (lambda: MakesDirectory(count(3)), "cannot be listed"),
    ],
)
def test_a_tensor_that_cannot_be_listed_is_an_error(save, make, cause):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = save({"w": count(2), "odd": make()})
    with pytest.raises((ValueError, OSError), match=cause):
        pinstage.safe_open(path)


def test_a_list_that_doubles_forty_times_is_refused(save):
    doubled = [count(1)]
    for _ in range(40):
        doubled = [doubled, doubled]
    with pytest.raises((ValueError, OSError), match="expands"):
        pinstage.safe_open(save(doubled))


def test_a_file_without_checksums_loads(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save({"w": count(9)}, tmp_path / "model.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    check(tmp_path / "model.pt", {"w": count(9)})


def test_an_archive_that_was_packed_again_with_zip64_loads(tmp_path, monkeypatch):
    tensors = {"a": count(50), "b": count(7, 3)}
    torch.save(tensors, tmp_path / "first.pt")
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with zipfile.ZipFile(tmp_path / "first.pt") as old, zipfile.ZipFile(tmp_path / "x", "w") as new:
        for name in reversed(old.namelist()):
            new.writestr(name, old.read(name))
        new.comment = b"packed again"
    check(tmp_path / "x", tensors)


def test_a_directory_means_its_shards_and_not_the_state_of_its_trainer(save, tmp_path):
    tensors = {"a": count(2), "b": count(3)}
    shards = {name: f"pytorch_model-0000{n}-of-00002.bin" for n, name in enumerate(tensors, 1)}
    for name, shard in shards.items():
        save({name: tensors[name]}, shard)
    index = tmp_path / "pytorch_model.bin.index.json"
    index.write_text(str({"weight_map": shards}).replace("'", '"'))
    save({"state": count(4)}, "optimizer.pt")
    save(argparse.Namespace(rate=0.1), "training_args.bin")
    check(tmp_path, tensors)
    check(index, tensors)


def test_the_arrays_of_an_npz_file_equal_numpys(tmp_path):
    values = np.arange(24).reshape(2, 3, 4)
    arrays = {
        "plain": values.astype("float32"),
        "fortran": np.asfortranarray(values),
        "big": values.astype(">u2"),
        "in/folder": np.array(["a", "bc"]),
        "scalar": np.float64(2.5),
        "empty": np.zeros((0, 3)),
    }
    np.savez(tmp_path / "arrays.npz", **arrays)
    loaded = pinstage.load_file(tmp_path / "arrays.npz", framework="np")
    assert sorted(loaded) == sorted(arrays)
    for name, array in arrays.items():
        assert np.array_equal(loaded[name], array), name
    np.savez(tmp_path / "none.npz")
    assert pinstage.load_file(tmp_path / "none.npz", framework="np") == {}


@pytest.mark.parametrize(
    ("write", "dtype", "cause"),
    [(write, object, "'x.npy'.*pickled") for write in (np.savez, np.savez_compressed)],
)
def test_an_npz_file_that_cannot_be_loaded_is_refused(tmp_path, write, dtype, cause):
    write(tmp_path / "arrays.npz", x=np.zeros(3, dtype))
    with pytest.raises((ValueError, OSError), match=cause):
        pinstage.safe_open(tmp_path / "arrays.npz", "np")
