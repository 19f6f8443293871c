# SPDX-License-Identifier: MIT
import pytest
import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

from comparison import both, compare, has_reason, rewrite, same_weights, stored_bytes

WEIGHTS = "diffusion_pytorch_model.safetensors"


def tiny_unet():
    return UNet2DModel(
        sample_size=8,
        block_out_channels=(16, 32),
        layers_per_block=1,
        norm_num_groups=4,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    )


def denoise(model):
    image = torch.linspace(-1, 1, 192).view(1, 3, 8, 8)
    return model(image.to(model.device, model.dtype), 5).sample


def loader(path, to, **options):
    options = {"torch_dtype": to[1], "device_map": {"": to[0]}, **options}
    return lambda: UNet2DModel.from_pretrained(path, **options)


@pytest.fixture
def unet(tmp_path):
    tiny_unet().save_pretrained(tmp_path)
    return tmp_path


def test_one_file(unet, to):
    report = compare(loader(unet, to), denoise)
    assert (report.bytes, report.reasons) == (stored_bytes(unet), [])


def test_shards_of_a_variant(tmp_path, to):
    tiny_unet().save_pretrained(tmp_path, max_shard_size="200KB", variant="mine")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert compare(loader(tmp_path, to, variant="mine"), denoise).bytes == stored_bytes(tmp_path)


def test_a_file_of_torch_save(tmp_path, to):
    model = tiny_unet()
    model.save_pretrained(tmp_path, safe_serialization=False)
    assert compare(loader(tmp_path, to, use_safetensors=False)).bytes == 4 * model.num_parameters()


def test_a_pipeline_that_is_moved_afterwards(tmp_path, to):
    DDPMPipeline(tiny_unet(), DDPMScheduler()).save_pretrained(tmp_path)
    report = compare(lambda: DDPMPipeline.from_pretrained(tmp_path).to(*to).unet, denoise)
    assert report.bytes == stored_bytes(tmp_path / "unet")


def test_without_a_cast_the_cpu_keeps_its_mapping(unet):
    report = compare(lambda: UNet2DModel.from_pretrained(unet))
    assert report.bytes == 0 and has_reason(report, "stay on the CPU")


def test_modules_that_are_kept_in_float32(unet, monkeypatch):
    monkeypatch.setattr(UNet2DModel, "_keep_in_fp32_modules", ["conv_in"])
    report = compare(loader(unet, ("cpu", torch.float16)))
    assert report.bytes == stored_bytes(unet, lambda name, _: "conv_in" not in name)


def test_a_model_that_is_initialised_first(unet):
    load = loader(unet, ("cpu", torch.float16), device_map=None, low_cpu_mem_usage=False)
    assert compare(load).bytes == stored_bytes(unet)


def test_a_single_file(tmp_path, to):
    from diffusers import AutoencoderKL

    AutoencoderKL(block_out_channels=(32,)).save_pretrained(tmp_path)
    options = {"config": str(tmp_path), "torch_dtype": to[1], "device": to[0]}
    report = compare(lambda: AutoencoderKL.from_single_file(str(tmp_path / WEIGHTS), **options))
    assert report.bytes == stored_bytes(tmp_path)


def test_missing_and_unexpected_keys_are_reported_as_before(unet):
    rewrite(unet / WEIGHTS, lambda state: state.update(stranger=state.pop("conv_in.bias")))
    load = loader(unet, ("cpu", torch.float16), device_map=None, output_loading_info=True)
    actual, expected, report = both(load)
    same_weights(actual[0], expected[0])
    assert actual[1] == expected[1]
    assert (actual[1]["missing_keys"], actual[1]["unexpected_keys"]) == (
        ["conv_in.bias"],
        ["stranger"],
    )
    assert report.bytes == stored_bytes(unet, lambda name, _: name != "stranger")


def test_an_unknown_version_takes_the_librarys_path(unet, to, monkeypatch):
    monkeypatch.setattr("diffusers.__version__", "0.99.0")
    report = compare(loader(unet, to))
    assert report.bytes == 0 and has_reason(report, "version 0.99.0 of diffusers")
