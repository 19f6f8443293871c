# SPDX-License-Identifier: MIT
"""WebDataset shards, as tarfile, GNU tar and webdataset write them."""

import os
import random
import subprocess
import tarfile

import pytest
import webdataset
from record_files import bytes_of, write_tar

from pinstage import Loader, Mix, Records

PAIRS = [("a.jpg", b"A" * 600), ("a.cls", b"1"), ("b.jpg", b"B" * 512), ("b.cls", b"2")]


@pytest.fixture
def shard(tmp_path):
    return write_tar(tmp_path / "shard.tar", PAIRS)


def test_samples_are_those_that_webdataset_reads(tmp_path, place):
    draw = random.Random(1)
    with webdataset.ShardWriter(str(tmp_path / "%03d.tar"), maxcount=3, verbose=0) as writer:
        for number in range(200):
            image = draw.randbytes(draw.choice([0, 1, 511, 512, 9000, 70000]))
            writer.write({"__key__": f"v1.0/é{number}", "left.JPG": image, "cls": number})
    shards = str(tmp_path / "{000..066}.tar")
    theirs = list(webdataset.WebDataset(shards, shardshuffle=False))
    columns = Records.tar(shards, ("left.jpg", "cls"))
    loader, seen = Loader(columns, 16, shuffle=True, **place.options), []
    for images, labels in loader:
        for number, image, label in zip(
            loader.indices, images.split(), labels.split(), strict=True
        ):
            assert place.get(image).tobytes() == theirs[number]["left.jpg"]
            assert place.get(label).tobytes() == theirs[number]["cls"]
        seen += loader.indices
    assert sorted(seen) == list(range(200)) != seen


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_with_long_names_are_paired_in_any_order(tmp_path, form):
    keys = [f"{number}{'d' * 120}/{'same' * 20}" for number in range(300)]
    members = [(f"{key}.{ending}", f"{ending}{key}".encode()) for key in keys for ending in "xy"]
    random.Random(2).shuffle(members)
    first_come = list(dict.fromkeys(name[:-2] for name, _ in members))
    shard = write_tar(tmp_path / "s.tar", members, form)
    for ending in "xy":
        assert bytes_of(Records.tar(shard, ending)) == [f"{ending}{k}".encode() for k in first_come]


def gnu_tar(directory, *options):
    subprocess.run(
        ["tar", "--sort=name", *options, "-cf", "../s.tar", "."], cwd=directory, check=True
    )
    return directory.parent / "s.tar"


@pytest.mark.parametrize("form", ["gnu", "oldgnu", "pax", "ustar", "v7"])
def test_gnu_tar_with_members_of_no_sample(tmp_path, form):
    folder = tmp_path / "in" / ("f" * ({"v7": 1, "ustar": 97}.get(form, 140)))
    folder.mkdir(parents=True)
    for name, data in [*PAIRS, ("README", b"r"), ("._a.jpg", b"fork")]:
        (folder / name).write_bytes(data)
    (folder / "a.link").symlink_to("a.jpg")
    shard = gnu_tar(tmp_path / "in", f"--format={form}")
    assert bytes_of(Records.tar(shard, "jpg")) == [b"A" * 600, b"B" * 512]


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_member_too_large_for_an_octal_size_is_passed_over(tmp_path, form):
    huge, small = tarfile.TarInfo("a.mp4"), tarfile.TarInfo("a.cls")
    huge.size, small.size = 9 << 30, 1
    with open(tmp_path / "s.tar", "wb") as file:
        file.write(huge.tobuf(form))
        file.seek(huge.size, os.SEEK_CUR)
        file.write(small.tobuf(form) + b"7".ljust(3 * 512, b"\0"))
    assert bytes_of(Records.tar(tmp_path / "s.tar", "cls")) == [b"7"]


def test_the_first_alternative_that_a_key_has_is_taken(tmp_path):
    members = [("__meta__/x.txt", b""), ("a.png", b"1"), ("a.jpg", b"2"), ("b.PNG", b"3")]
    shard = write_tar(tmp_path / "s.tar", members)
    assert bytes_of(Records.tar(shard, ".jpg;png")) == [b"2", b"3"]


@pytest.mark.parametrize(
    ("members", "words"),
    [
        (PAIRS[:3], "bad.tar: record 3, with the key 'b', has no member 'cls'; .*: jpg, cls"),
        (PAIRS + PAIRS[1:2], "bad.tar: record 2, with the key 'a', has more than one member"),
        ([("README", b"")], "bad.tar has no member with a name such as KEY.cls"),
    ],
)
def test_a_key_without_exactly_one_member_is_named(shard, tmp_path, members, words):
    bad = write_tar(tmp_path / "bad.tar", members)
    for _ in "scanned", "cached":
        with pytest.raises(ValueError, match=words):
            Records.tar([shard, bad], "cls")


@pytest.mark.parametrize("form", ["gnu", "pax"])
def test_links_and_sparse_members_are_refused_only_when_wanted(tmp_path, form):
    folder = tmp_path / "in"
    folder.mkdir()
    with open(folder / "a.holes", "wb") as file:
        for at in range(30):
            os.pwrite(file.fileno(), b"x", at << 16)
    (folder / "a.txt").write_bytes(b"text")
    os.link(folder / "a.txt", folder / "a.twin")
    shard = gnu_tar(folder, f"--format={form}", "--sparse", "--hole-detection=raw")
    with pytest.raises(ValueError, match=r"key '\./a', has a sparse file"):
        Records.tar(shard, "holes")
    with pytest.raises(ValueError, match=r"has a link .* --hard-dereference"):
        Records.tar(shard, "txt")
    assert bytes_of(Records.tar(shard, "twin")) == [b"text"]


def test_a_shard_is_refused_wherever_it_is_cut(shard):
    whole, end = shard.read_bytes(), 9 * 512 + 1024
    for size in [*range(512, end, 256), end - 1]:
        shard.write_bytes(whole[:size])
        with pytest.raises(EOFError, match=rf"shard.tar: it is cut after {size} bytes, .*'[ab]\."):
            Records.tar(shard, "jpg")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda whole: b"", "is empty"),
        (lambda whole: b"<html>" * 200, "does not start with a whole tar header"),
        (lambda whole: whole + whole, "more follows its end .* after member 'b.cls'"),
        (lambda whole: whole.replace(b"b.jpg", b"c.jpg"), "damaged at offset 2560, after .*a.cls"),
        (lambda whole: whole[:2560] + bytes(17 << 20), "zeros in place of a header"),
    ],
)
def test_a_damaged_shard_is_refused(shard, spoil, words):
    shard.write_bytes(spoil(shard.read_bytes()))
    with pytest.raises(ValueError, match=f"shard.tar: .*{words}"):
        Records.tar(shard, "jpg")


def test_a_small_shard_whose_second_half_never_arrived_is_refused(tmp_path):
    shard = write_tar(tmp_path / "s.tar", [(f"{key}.jpg", b"x" * 9000) for key in range(40)])
    whole = shard.read_bytes()
    shard.write_bytes(whole[:200000].ljust(len(whole), b"\0"))
    with pytest.raises(ValueError, match=r"zeros in place of a header .* after member '20\.jpg'"):
        Records.tar(shard, "jpg")


@pytest.mark.parametrize("blocks", [1, 126, 256, 4096])
def test_the_padding_of_large_tar_records_is_no_hole(tmp_path, blocks):
    (tmp_path / "a.jpg").write_bytes(b"A")
    subprocess.run(["tar", "-b", str(blocks), "-cf", "s.tar", "a.jpg"], cwd=tmp_path, check=True)
    assert len(Records.tar(tmp_path / "s.tar", "jpg")) == 1


@pytest.mark.parametrize(("mode", "name"), [("gz", "gzip"), ("bz2", "bzip2"), ("xz", "xz")])
def test_a_compressed_shard_is_refused(tmp_path, mode, name):
    shard = write_tar(tmp_path / "s.tar", PAIRS, mode=f"w:{mode}")
    with pytest.raises(ValueError, match=f"s.tar: it is compressed with {name}, .* decompress"):
        Records.tar(shard, "jpg")


def test_shards_beside_others_must_have_their_keys_in_the_same_order(shard, tmp_path):
    halves = [write_tar(tmp_path / f"{key}.tar", [(f"{key}.txt", b"t")]) for key in "ab"]
    images = Records.tar(shard, "jpg")
    assert len(Loader((images, Records.tar(halves, "txt")), device="cpu")) == 2
    with pytest.raises(ValueError, match=r"b\.tar on have the keys of .* in another order"):
        Loader((images, Records.tar(halves[::-1], "txt")), device="cpu")


def test_a_state_resumes_on_moved_shards_and_refuses_others(shard, tmp_path):
    loader = Loader(Records.tar(shard, "jpg"), device="cpu")
    next(iter(loader))
    state = loader.state_dict()
    moved = Loader(Records.tar(write_tar(tmp_path / "moved.tar", PAIRS), "jpg"), device="cpu")
    moved.load_state_dict(state)
    assert [batch.data.numpy().tobytes() for batch in moved] == [b"B" * 512]
    other = write_tar(tmp_path / "other.tar", [*PAIRS[:2], ("b.jpg", b"C" * 512)])
    with pytest.raises(ValueError, match="state"):
        Loader(Records.tar(other, "jpg"), device="cpu").load_state_dict(state)


def test_shards_mix_with_files(shard, tmp_path):
    (tmp_path / "file").write_bytes(b"file")
    mix = Mix([Records.tar(shard, "cls"), Records.files(tmp_path / "file")], [2, 1], count=6)
    assert sorted(bytes_of(mix)) == [b"1", b"1", b"2", b"2", b"file", b"file"]


def test_a_shard_that_is_given_as_a_field_points_to_records(shard):
    with pytest.raises(ValueError, match=r"Records\.tar\(\)"):
        Loader(shard, device="cpu")


def test_the_cache_is_private_and_is_used(shard, index_cache):
    Records.tar(shard, "jpg")
    (entry,) = index_cache.iterdir()
    assert [path.stat().st_mode & 0o777 for path in (entry, index_cache)] == [0o600, 0o700]
    written = entry.stat().st_ino
    assert bytes_of(Records.tar(shard, "cls")) == [b"1", b"2"]
    assert entry.stat().st_ino == written
    entry.chmod(0o666)
    Records.tar(shard, "cls")
    assert entry.stat().st_mode & 0o777 == 0o600


def test_a_shard_rewritten_with_its_old_size_and_time_is_scanned_again(shard):
    before = shard.stat()
    Records.tar(shard, "jpg")
    write_tar(shard, PAIRS[::-1])
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shard.stat().st_size == before.st_size
    assert bytes_of(Records.tar(shard, "cls")) == [b"2", b"1"]


def test_a_damaged_entry_of_the_cache_is_replaced(shard, index_cache):
    Records.tar(shard, "jpg")
    (entry,) = index_cache.iterdir()
    good = entry.read_bytes()
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(len(good))]
    for damaged in [b"", good[:-1], good + b"\0", *flipped]:
        entry.write_bytes(damaged)
        assert len(Records.tar(shard, "jpg")) == 2
        assert entry.read_bytes() == good


def test_a_cache_that_cannot_be_written_is_no_error(shard, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(shard))
    assert bytes_of(Records.tar(shard, "cls")) == [b"1", b"2"]
