# SPDX-License-Identifier: MIT
"""Tensors without memory of their own. A mistake here is a crash, so they get a process."""

from support import python

SCRIPT = """
    import sys, warnings, pytest, torch, pinstage
    from torch._subclasses import FakeTensorMode
    from torch.distributed._functional_collectives import AsyncCollectiveTensor
    from torch.distributed.tensor import DeviceMesh, DTensor
    from torch.testing._internal.distributed.fake_pg import FakeStore

    warnings.simplefilter("ignore")
    old, new = sys.argv[1] + "/old", sys.argv[1] + "/new"
    ones = lambda dtype=None: torch.ones(512, 512, dtype=dtype)
    pinstage.save_file({"w": ones()}, old)

    def check(name, tensor):
        print(name, flush=True)
        for use in (
            lambda: pinstage.write_from(new, tensor),
            lambda: pinstage.save_file({"w": tensor}, new),
            lambda: pinstage.read_into(old, tensor, 0),
            lambda: pinstage.read_into(old, tensor),
            lambda: pinstage.safe_open(old)["w"][1:].read_into(tensor),
        ):
            with pytest.raises(ValueError, match="memory|shrunk|nested"):
                use()
        return tensor

    def check_views(name, tensor):
        for view in tensor, tensor[1:], tensor[1:].T:
            check(name, view)
        return tensor

    for size in 0, 4096:
        whole, complex_whole = ones(), ones(torch.complex64)
        views = whole, whole[1:], whole[1:].T, complex_whole[1:].conj(), complex_whole.conj().imag
        for tensor in whole, complex_whole:
            tensor.untyped_storage().resize_(size)
        for view in views:
            check(f"resized to {size}", view)

    check_views("meta", ones().to("meta"))
    check_views("wrapper", AsyncCollectiveTensor(ones()))
    check_views("fake", FakeTensorMode().from_tensor(ones()))
    check_views("functional", torch._to_functional_tensor(ones()))
    check_views("zero", torch._efficientzerotensor(512, 512))
    check("masked", torch.masked.masked_tensor(ones(), ones(torch.bool))[1:])
    check_views("quantised", torch.quantize_per_tensor(ones(), 0.1, 0, torch.qint8))
    check("mkldnn", ones().to_mkldnn() if torch.backends.mkldnn.is_available() else views[0])
    for layout in torch.strided, torch.jagged:
        check("nested", torch.nested.nested_tensor([ones(), ones()[1:]], layout=layout))
    torch.func.vmap(lambda row: check_views("vmap", row))(ones()[None])
    torch.func.grad(lambda tensor: check_views("grad", tensor).sum())(ones())
    torch.func.functionalize(lambda tensor: check_views("functionalize", tensor))(ones())
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    check_views("DTensor", DTensor.from_local(ones(), DeviceMesh("cpu", [0])))
    torch.distributed.destroy_process_group()

    class Exporter:
        def __dlpack_device__(self):
            return 1, 0
        def __dlpack__(self, **options):
            return capsule

    whole = ones()
    part = whole[1:]
    whole.untyped_storage().resize_(0)
    try:
        capsule = part.__dlpack__()
    except (BufferError, RuntimeError):
        print("this PyTorch exports no tensor without storage")
    else:
        check("DLPack", Exporter())
"""


def test_each_kind_is_refused_as_a_source_and_as_a_destination(tmp_path):
    assert "DTensor" in python(SCRIPT, tmp_path).stdout
    assert [file.name for file in tmp_path.iterdir()] == ["old"]
