# SPDX-License-Identifier: MIT
"""Files that are each a record, and Megatron's pairs of files."""

import os
import struct

import numpy as np
import pytest
from record_files import bytes_of, rows_of

from pinstage import Loader, Records
from support import python


@pytest.fixture
def files(tmp_path):
    contents = {tmp_path / f"{n:04}.txt": (b"%d," % n) * (n % 9) for n in range(2100)}
    for path, data in contents.items():
        path.write_bytes(data)
    return list(contents), list(contents.values())


@pytest.mark.parametrize("route", ["auto", "direct", "mapped"])
def test_each_file_is_a_record_also_an_empty_one(files, tmp_path, route):
    records = Records.files(tmp_path / "*.txt")
    assert bytes_of(records, batch_size=300, route=route, immutable=route == "mapped") == files[1]


def test_files_outnumber_the_descriptors(files, tmp_path):
    script = """
        import resource, sys, pinstage
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        loader = pinstage.Loader(pinstage.Records.files(sys.argv[1]), 500, framework="np")
        sys.stdout.buffer.write(b"".join(batch.data.tobytes() for batch in loader))
    """
    assert python(script, tmp_path / "*.txt").stdout.encode() == b"".join(files[1])


def rewrite(path):
    before = path.stat()
    path.write_bytes(b"x" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    path.with_suffix(".new").write_bytes(b"x" * path.stat().st_size)
    path.with_suffix(".new").replace(path)


@pytest.mark.parametrize("change", [rewrite, replace, os.remove])
def test_a_file_that_changes_before_it_is_opened_is_not_delivered(files, change):
    loader = Loader(Records.files(files[0]), 100, device="cpu", prefetch=1)
    change(files[0][2000])
    with pytest.raises(OSError, match=r"2000.txt has been (written|replaced)"):
        list(loader)


def test_a_state_refuses_the_files_in_another_order(files):
    paths = files[0][1:100:9]
    state = Loader(Records.files(paths), device="cpu").state_dict()
    Loader(Records.files(paths), device="cpu").load_state_dict(state)
    paths[3], paths[4] = paths[4], paths[3]
    with pytest.raises(ValueError, match="state"):
        Loader(Records.files(paths), device="cpu").load_state_dict(state)


def test_the_digest_of_files_is_the_one_that_the_manual_defines(files):
    def mix(x):
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            x = (x ^ x >> shift) * factor % 2**64
        return x

    digest = 0
    for sample in range(1024):
        fnv = 0xCBF29CE484222325
        for byte in files[1][sample * len(files[1]) // 1024]:
            fnv = (fnv ^ byte) * 0x100000001B3 % 2**64
        digest = mix((digest + 0x9E3779B97F4A7C15 + fnv) % 2**64)
    state = Loader(Records.files(files[0]), device="cpu").state_dict()
    assert struct.unpack_from("<Q16xQ", bytes.fromhex(state["position"]), 56) == (1, digest)


def test_relative_paths_survive_a_change_of_directory(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = Records.files(["0001.txt", "0002.txt"])
    monkeypatch.chdir("/")
    assert bytes_of(records) == [b"1,", b"2,2,"]


def test_what_is_no_regular_file_is_refused(files, tmp_path, pipe):
    for path, words in (tmp_path / "gone", "gone"), (tmp_path, "directory"), (pipe[0], "regular"):
        with pytest.raises((OSError, ValueError), match=words):
            Records.files([*files[0], path])
    with pytest.raises(ValueError, match=r"record 1, in .*0001.txt, has 2 bytes, which is not"):
        Records.files(files[0], dtype="int32")


SEQUENCES = [[number % 100] * (number % 5) for number in range(5000)]
CODES = {"uint8": 1, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}


def write_megatron(prefix, sequences, dtype="uint16"):
    lengths = np.array([len(each) for each in sequences], "<i4")
    pointers = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    documents = np.array([0, len(sequences)], "<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, CODES[dtype], len(lengths), len(documents))
    prefix.with_suffix(".idx").write_bytes(b"".join([header, lengths, pointers, documents]))
    np.array([token for each in sequences for token in each], dtype).tofile(f"{prefix}.bin")
    return prefix


@pytest.mark.parametrize("dtype", CODES)
def test_megatrons_sequences_have_its_type(tmp_path, dtype):
    rows = rows_of(Records.megatron(write_megatron(tmp_path / "a", SEQUENCES, dtype)), 999)
    assert rows[0].dtype == dtype
    assert [row.tolist() for row in rows] == SEQUENCES


def test_several_of_megatrons_data_sets_are_joined_and_widened(tmp_path):
    write_megatron(tmp_path / "a", [[1, 65535]])
    write_megatron(tmp_path / "b", [[], [3]])
    for names in tmp_path / "{a,b}", tmp_path / "*.bin", [tmp_path / "a.idx", tmp_path / "b"]:
        rows = rows_of(Records.megatron(names, widen="int64"))
        assert [row.tolist() for row in rows] == [[1, 65535], [], [3]]
    with pytest.raises(TypeError, match="holds uint16, not int32"):
        Records.megatron(tmp_path / "a", dtype="int32")
    with pytest.raises(ValueError, match=r"c.bin holds I32, but .*a.bin holds U16"):
        Records.megatron([tmp_path / "a", write_megatron(tmp_path / "c", [[1]], "int32")])


@pytest.mark.parametrize(
    ("suffix", "spoil", "words"),
    [
        (".bin", lambda old: old[:-2], r"sequence 4999, .* leaves .*a.bin"),
        (".bin", lambda old: old + b"xx", r"sequences end at byte 20000, but .*a.bin has 20002"),
        (".idx", lambda old: old[:-1], "too few for its 5000 sequences"),
        (".idx", lambda old: old[:17] + b"\4" + old[18:], "sequence 2 starts at byte 2, but"),
        (".idx", lambda old: old[:17] + b"\x09" + old[18:], "type 9"),
        (".idx", lambda old: old[1:], "header of a Megatron index"),
    ],
)
def test_an_index_that_does_not_fit_is_refused(tmp_path, suffix, spoil, words):
    path = write_megatron(tmp_path / "a", SEQUENCES).with_suffix(suffix)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises((ValueError, EOFError), match=f"a.idx: .*{words}"):
        Records.megatron(tmp_path / "a")
