# SPDX-License-Identifier: MIT
"""read_into and write_from."""

import array
import asyncio
import mmap
import os
import warnings

import numpy as np
import pytest
import torch

import pinstage
from support import noise, same

VIEWS = [
    np.s_[...],
    np.s_[1:4],
    np.s_[:, 2:5],
    np.s_[1:, 1:-1, 3:200],
    np.s_[::2, 3, ::3],
    np.s_[..., 7],
    np.s_[2:3, 4:5, 5:6],
    np.s_[:, :0],
]


@pytest.mark.parametrize("index", VIEWS, ids=str)
def test_a_view_is_filled_from_an_offset_and_nothing_around_it_is(place, path, index):
    expected = noise((5, 7, 301))
    whole = place.put(expected)
    expected[index] = values = noise(expected[index].shape)
    path.write_bytes(b"header!" + values.tobytes() + b"trailer")
    pinstage.read_into(path, whole[index], 7)
    same(place.get(whole), expected)


@pytest.mark.parametrize("index", VIEWS, ids=str)
def test_a_view_is_written_packed_in_place_of_a_longer_file(place, path, index):
    values = noise((5, 7, 301))
    path.write_bytes(bytes(100_000))
    pinstage.write_from(path, place.put(values)[index])
    assert path.read_bytes() == values[index].tobytes()
    assert os.listdir(path.parent) == [path.name]


def test_a_transposed_array_and_a_scalar_have_c_order_in_the_file(place, path):
    for values in noise((30, 41)).T, noise(()):
        source = place.put(values.T.copy())
        target = place.put(noise(values.T.shape))
        if values.ndim:
            source, target = source.T, target.T
        pinstage.write_from(path, source)
        assert path.read_bytes() == values.tobytes()
        pinstage.read_into(path, target)
        same(place.get(target), values)


def test_more_than_the_staging_memory_streams_through(place, path):
    values = noise(5_000_001)
    target = place.put(np.zeros_like(values))
    pinstage.configure(max_pinned_bytes=1 << 20, threads=2, engine="threads")
    try:
        pinstage.write_from(path, place.put(values))
        pinstage.read_into(os.fsencode(path), target)
    finally:
        pinstage.configure()
    same(place.get(target), values)


class Exporter:
    """Has DLPack and nothing else."""

    def __init__(self, array, versioned):
        self.array, self.versioned = array, versioned

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None, **options):
        if options and not self.versioned:
            raise TypeError("unexpected argument")
        return self.array.__dlpack__(stream=stream, **options)


@pytest.mark.parametrize("versioned", [False, True])
def test_dlpack_alone_is_enough(place, path, versioned):
    expected = noise((6, 50))
    whole = place.put(expected)
    expected[1:, 3:9] = values = noise((5, 6))
    values.tofile(path)
    pinstage.read_into(path, Exporter(whole[1:, 3:9], versioned))
    same(place.get(whole), expected)
    pinstage.write_from(path, Exporter(whole, versioned))
    assert path.read_bytes() == expected.tobytes()


def test_the_buffer_protocol_alone_is_enough(path):
    pinstage.write_from(path, b"abcdefgh")
    for target in bytearray(8), array.array("H", bytes(8)), mmap.mmap(-1, 8):
        pinstage.read_into(path, target)
        assert bytes(target) == b"abcdefgh"
    dashes = bytearray(b"-" * 7)
    pinstage.read_into(path, memoryview(dashes)[1::2], offset=4)
    assert dashes == b"-e-f-g-"


def test_a_parameter_of_a_type_that_numpy_lacks_is_filled(path):
    values = torch.randn(9, 5).bfloat16()
    target = torch.nn.Parameter(torch.zeros_like(values))
    pinstage.write_from(path, values)
    pinstage.read_into(path, target)
    assert torch.equal(target, values)


def read_only():
    values = np.zeros(4)
    values.flags.writeable = False
    return values


def shrunk(size):
    tensor = torch.zeros(4)
    tensor.untyped_storage().resize_(size)
    return tensor


def mapped_read_only():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.frombuffer(mmap.mmap(-1, 8, prot=mmap.PROT_READ), dtype=torch.uint8)[::2]


@pytest.mark.parametrize(
    ("make", "kind", "cause"),
    [
        (read_only, ValueError, "read-only"),
        (lambda: bytes(4), ValueError, "read-only"),
        (lambda: Exporter(read_only(), True), ValueError, "read-only"),
        (lambda: np.zeros(4)[::-1], ValueError, "no box.*negative"),
        (lambda: torch.zeros(4).expand(3, 4), ValueError, "no box.*zero"),
        (lambda: np.zeros((3, 3, 3, 3))[1:, 1:, 1:, 1:], ValueError, "no box.*axes"),
        (lambda: torch.zeros(9).as_strided((3, 4), (2, 1)), ValueError, "overlap"),
        (lambda: np.zeros(1001, "u1"), ValueError, "has 1000 bytes"),
        (lambda: np.ma.array([1, 2], mask=[0, 1]), ValueError, "masked"),
        (lambda: np.array([None]), TypeError, "objects"),
        (lambda: torch.zeros(4, device="meta"), ValueError, "meta"),
        (lambda: torch.zeros(4).to_sparse(), ValueError, "sparse"),
        (lambda: torch.zeros(4, dtype=torch.complex64).conj(), ValueError, "signs"),
        (lambda: shrunk(0), ValueError, "no memory"),
        (lambda: shrunk(15), ValueError, "too small"),
        (mapped_read_only, ValueError, "read-only"),
        (lambda: [0, 0], TypeError, "list is no array"),
    ],
)
def test_a_bad_destination_is_refused_with_the_cause(path, make, kind, cause):
    path.write_bytes(bytes(1000))
    target = make()
    with pytest.raises(kind, match=cause):
        pinstage.read_into(path, target)


def test_a_bad_path_or_offset_raises_the_fitting_exception(path):
    target = bytearray(4)
    with pytest.raises(FileNotFoundError, match=str(path)):
        pinstage.read_into(path, target)
    with pytest.raises(FileNotFoundError):
        pinstage.write_from(path / "below", target)
    with pytest.raises(IsADirectoryError):
        pinstage.read_into(path.parent, target)
    path.write_bytes(bytes(9))
    with pytest.raises(ValueError, match="NUL"):
        pinstage.read_into(f"{path}\0more", target)
    for offset in -1, 2**64:
        with pytest.raises(ValueError, match="offset"):
            pinstage.read_into(path, target, offset)


def test_a_failed_write_raises_and_so_does_every_wait():
    transfer = pinstage.write_from_async("/dev/full", bytes(9))
    for _ in range(2):
        with pytest.raises(OSError, match="No space left"):
            transfer.wait()


def test_a_read_goes_on_in_the_background_and_pins_down_its_array(pipe):
    target = bytearray(4)
    transfer = pinstage.read_into_async(pipe[0], target)
    assert not transfer.done()
    with pytest.raises(TimeoutError):
        transfer.wait(0.06)
    with pytest.raises(BufferError):
        target.clear()
    os.write(pipe[1], b"late")
    transfer.wait()
    assert transfer.done()
    assert target == b"late"


def test_a_cancelled_read_says_so_and_leaves_the_array_alone(pipe):
    target = bytearray(4)
    transfer = pinstage.read_into_async(pipe[0], target)
    transfer.cancel()
    os.write(pipe[1], b"late")
    with pytest.raises(OSError, match="cancel"):
        transfer.wait()
    assert (os.read(pipe[1], 4), target) == (b"late", bytes(4))


def test_a_source_may_be_changed_once_it_is_reusable(place, path):
    values = noise(3_000_000)
    source = place.put(values)
    transfer = pinstage.write_from_async(path, source)
    transfer.wait_reusable()
    source[:] = 0
    transfer.wait()
    assert path.read_bytes() == values.tobytes()


def test_transfers_can_be_awaited_together(pipe):
    async def both():
        target = bytearray(4)
        reading = asyncio.ensure_future(pinstage.read_into_async(pipe[0], target))
        await asyncio.sleep(0.01)
        await pinstage.write_from_async(pipe[0], b"echo")
        await reading
        return target

    assert asyncio.run(both()) == b"echo"


def test_cancelling_an_await_cancels_the_read(pipe):
    target = bytearray(4)
    transfer = pinstage.read_into_async(pipe[0], target)
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(transfer, 0.01))
    os.write(pipe[1], b"late")
    assert (os.read(pipe[1], 4), target) == (b"late", bytes(4))


def test_of_two_writes_to_one_file_the_later_stays(path):
    alias = f"{path.parent}/./{path.name}"
    writes = (
        pinstage.write_from_async(path, bytes(20 << 20)),
        pinstage.write_from_async(alias, b"2"),
    )
    for write in writes:
        write.wait()
    assert path.read_bytes() == b"2"


def test_autograd_learns_that_a_tensor_has_changed(path):
    path.write_bytes(bytes(4))
    parameter = torch.ones(1, requires_grad=True)
    square = parameter * parameter
    pinstage.read_into(path, parameter)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        square.backward()


@pytest.mark.parametrize("follow", [False, True])
def test_a_link_is_replaced_unless_it_is_to_be_followed(path, follow):
    link = path.with_name("link")
    for write in pinstage.write_from, lambda *a, **k: pinstage.write_from_async(*a, **k).wait():
        path.write_bytes(b"old")
        link.symlink_to(path)
        write(link, b"new", follow_symlinks=follow)
        assert (link.read_bytes(), link.is_symlink()) == (b"new", follow)
        assert path.read_bytes() == (b"new" if follow else b"old")
        link.unlink()


def test_the_exception_of_a_refused_read_keeps_no_descriptor(path):
    path.write_bytes(b"short")
    pinstage.read_into(path, bytearray(1))
    before = os.listdir("/proc/self/fd")
    with pytest.raises(ValueError) as caught:
        pinstage.read_into(path, bytearray(9))
    assert caught.tb and len(os.listdir("/proc/self/fd")) <= len(before)
