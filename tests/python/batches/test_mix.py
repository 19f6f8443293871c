# SPDX-License-Identifier: MIT
"""Data sets mixed in shares, held against the definition in pinstage-design(7)."""

import itertools
import math
import random
import tarfile
from collections import Counter

import numpy as np
import pytest

from pinstage import Array, Field, Loader, Mix, Patches, Records

G, WORD = 0x9E3779B97F4A7C15, 2**64


def mix(x):
    x %= WORD
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB % WORD
    return x ^ x >> 31


def permute(p, n, seed, epoch):
    keys = [mix(mix(mix(seed + G) + epoch) + (i + 1) * G) for i in range(8)]
    a = max(16, math.isqrt(n - 1) + 1)
    b = max(16, -(-n // a))
    while True:
        left, right = divmod(p, b)
        for i in 0, 2, 4, 6:
            left = (left + ((mix(right + keys[i]) >> 32) * a >> 32)) % a
            right = (right + ((mix(left + keys[i + 1]) >> 32) * b >> 32)) % b
        p = left * b + right
        if p < n:
            return p


def turn(p, shares):
    """The source of an unshuffled position, and how many turns that source has had."""
    a, b = 0, len(shares)
    while b - a > 1:
        m = a + (b - a) // 2
        part, whole = sum(shares[a:m]), sum(shares[a:b])
        before, after = ((x * part + whole // 2) // whole for x in (p, p + 1))
        p, a, b = (before, a, m) if after > before else (p - before, m, b)
    return a, p


def model(sizes, shares, seed, epoch, start=0):
    """Yields sources and records from a block's start. A seed of None means no shuffle."""
    turns = {}
    for f in range(start, sum(shares), 64):
        block = [turn(p, shares) for p in range(f, min(f + 64, sum(shares)))]
        for source, earlier in block:
            turns.setdefault(source, earlier)
        t = [source for source, _ in block]
        if seed is not None:
            t.sort()
            k = mix(mix(mix(seed) + epoch) + f)
            for i in range(len(t), 1, -1):
                other = (mix(k + i * G) >> 32) * i >> 32
                t[i - 1], t[other] = t[other], t[i - 1]
        for s in t:
            passes, record = divmod(epoch * shares[s] + turns[s], sizes[s])
            turns[s] += 1
            if seed is not None:
                record = permute(record, sizes[s], mix(seed + (s + 1) * G), passes)
            yield s, record


@pytest.fixture
def sources(tmp_path):
    """Makes files in which each record holds its source and its number."""

    def make(*sizes):
        paths = [tmp_path / f"{source}-{size}.npy" for source, size in enumerate(sizes)]
        for source, size in enumerate(sizes):
            np.save(paths[source], [(source, record) for record in range(size)])
        return paths

    return make


def taken(loader, batches=None):
    pairs = []
    for batch in itertools.islice(loader, batches):
        rows = list(map(tuple, batch.tolist()))
        assert rows == list(zip(loader.sources, loader.indices, strict=True))
        pairs += rows
    return pairs


@pytest.mark.parametrize("case", range(16))
def test_the_order_is_the_documented_one(sources, case):
    draw = random.Random(case)
    sizes = [draw.randint(20, 300) for _ in range(draw.randint(1, 9))]
    shares = [draw.choice([0, 1, draw.randint(2, 90)]) for _ in sizes[1:]] + [draw.randint(1, 90)]
    seed, epoch = draw.getrandbits(64) if case % 4 else None, draw.getrandbits(4 * case)
    data = Mix(sources(*sizes), shares, count=sum(shares))
    loader = Loader(data, draw.randint(1, 100), shuffle=seed is not None, seed=seed or 0)
    loader.set_epoch(epoch)
    for each in epoch, epoch + 1:
        assert taken(loader) == list(model(sizes, shares, seed, each))


def test_an_epoch_too_long_to_list_has_the_documented_order(sources):
    shares, sizes, world = [2**59 + 12345, 2**58 + 1, 3**36], [101, 57, 300], 2**32 - 1
    data = Mix(sources(*sizes), shares, count=sum(shares))
    loader = Loader(data, 64, shuffle=True, seed=5, rank=world - 1, world=world)
    loader.set_epoch(2**63 + 9)
    expected = model(sizes, shares, 5, 2**63 + 9, start=64 * (world - 1))
    assert taken(loader, 1) == list(itertools.islice(expected, 64))


@pytest.mark.parametrize("shuffle", [False, True])
def test_epochs_have_exact_shares_and_a_source_repeats_only_after_all_its_records(sources, shuffle):
    sizes = 1000, 7, 130
    loader = Loader(Mix(sources(*sizes), [0.5, 0.2, 0.3], count=310), 32, shuffle=shuffle)
    epochs = [taken(loader) for _ in range(14)]
    for epoch in epochs:
        assert Counter(source for source, _ in epoch) == {0: 155, 1: 62, 2: 93}
        assert abs(sum(source == 0 for source, _ in epoch[64:128]) - 32) <= 1
    for source, size in enumerate(sizes):
        drawn = [record for each, record in sum(epochs, []) if each == source]
        passes = [drawn[at : at + size] for at in range(0, len(drawn) - size + 1, size)]
        assert all(sorted(each) == list(range(size)) for each in passes)
        assert (passes[0] != passes[1]) == shuffle


@pytest.mark.parametrize(
    ("weights", "count", "shares"),
    [
        ([0.1, 0.2, 0.7], 10, (1, 2, 7)),
        ([1, 1, 1], 100, (34, 33, 33)),
        ([0.15, 0.25, 0.6], 10, (2, 2, 6)),
        (np.array([2, 0, 1], "float32"), 10, (7, 0, 3)),
    ],
)
def test_the_largest_remainders_get_the_records_that_are_left(sources, weights, count, shares):
    assert Mix(sources(1, 1, 1), weights, count=count).shares == shares


def test_ranks_share_a_mix_and_resume_it_with_another_world(sources):
    def make(size, rank, world):
        return Loader(data, size, shuffle=True, seed=3, rank=rank, world=world, pad=True)

    data = Mix(sources(50, 9), [2, 1], count=90)
    order, ranks = list(model([50, 9], [60, 30], 3, 4)), [make(5, rank, 3) for rank in range(3)]
    for rank, loader in enumerate(ranks):
        loader.set_epoch(4)
        assert taken(loader, 1) == order[5 * rank : 5 * rank + 5]
    resumed = make(8, 0, 1)
    resumed.load_state_dict(ranks[2].state_dict())
    assert taken(resumed) == order[15:] + order[:5]
    assert resumed.padding == 5
    assert taken(resumed)[:90] == list(model([50, 9], [60, 30], 3, 5))


def test_a_state_fits_only_the_same_sources_and_shares(sources):
    a, b = sources(10, 10)
    state = Loader(Mix([a, b], [1, 3], count=20)).state_dict()
    for other, words in [
        (Mix([a, b], [3, 1], count=20), "other shares"),
        (Mix([a, b], [1, 3], count=40), "other shares"),
        (Mix([b, a], [1, 3], count=20), "another data set"),
        ([a, b], "another data set"),
    ]:
        with pytest.raises(ValueError, match=words):
            Loader(other).load_state_dict(state)


def test_sources_may_store_their_fields_differently(tmp_path, place):
    values = np.arange(3 * 40 * 6).reshape(3, 40, 2, 3) % 251
    np.save(tmp_path / "0.npy", values[0].astype(">f4"))
    (tmp_path / "1").write_bytes(b"header" + values[1].astype("uint8").tobytes())
    values[2].astype("int16").tofile(tmp_path / "2")
    np.save(tmp_path / "y.npy", np.arange(40))
    scales, y = [1, [1, 2, 4], [8, 2, 1]], tmp_path / "y.npy"
    one = Field(tmp_path / "1", "uint8", (2, 3), header_bytes=6, cast="float32", scale=scales[1])
    two = Field(tmp_path / "2", "int16", (2, 3), cast="float32", scale=scales[2])
    data = [{"x": tmp_path / "0.npy", "y": y}, {"y": y, "x": one}, {"x": two, "y": y}]
    loader = Loader(Mix(data, [1, 2, 3], count=200), 50, shuffle=True, **place.options)
    for batch in loader:
        pairs = zip(loader.sources, loader.indices, strict=True)
        assert batch["x"].tolist() == [(values[s, i] * scales[s]).tolist() for s, i in pairs]
        assert batch["y"].tolist() == loader.indices


def test_records_of_any_length_mix(tmp_path):
    texts, data = [[b"one", b"", b"three"], [b"a much longer record" * 50, b"b"]], []
    for source, records in enumerate(texts):
        lengths = list(map(len, records))
        (tmp_path / str(source)).write_bytes(b"".join(records))
        offsets = np.cumsum([0, *lengths[:-1]])
        data.append(Records(tmp_path / str(source), offset=offsets, length=lengths))
    loader = Loader(Mix(data, [3, 1], count=40), 16, shuffle=True, framework="np")
    for batch in loader:
        pairs = zip(loader.sources, loader.indices, strict=True)
        assert [each.tobytes() for each in batch.split()] == [texts[s][i] for s, i in pairs]
    with pytest.raises(ValueError, match=r"shape \(\) in source 1, but uint8 of any length"):
        Loader(Mix([data[0], Field(tmp_path / "1", "uint8")], [1, 1], count=2))


def test_tar_shards_mix_with_loose_files(tmp_path):
    texts = [[f"{kind} {i}".encode() * i for i in range(6)] for kind in ("tar", "loose")]
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for i in range(6):
            (tmp_path / f"{i}.txt").write_bytes(texts[0][i])
            shard.add(tmp_path / f"{i}.txt", f"{i}.txt")
            (tmp_path / f"{i}.txt").write_bytes(texts[1][i])
    data = [Records.tar(tmp_path / "*.tar", "txt"), Records.files(tmp_path / "{0..5}.txt")]
    loader, got = Loader(Mix(data, [1, 1], count=12), 5, shuffle=True, framework="np"), {}
    for batch in loader:
        pairs = zip(loader.sources, loader.indices, strict=True)
        got |= zip(pairs, map(bytes, batch.split()), strict=True)
    assert got == {(s, i): texts[s][i] for s in range(2) for i in range(6)}


def test_patches_of_arrays_of_different_types_and_sizes_mix(tmp_path, place):
    arrays = [np.arange(90, dtype="uint8").reshape(9, 10), -np.arange(300.0).reshape(20, 15)]
    for source, array in enumerate(arrays):
        np.save(tmp_path / f"{source}.npy", array)
    data = [Patches(Array(tmp_path / f"{s}.npy"), (3, 4), count=20, cast="float32") for s in (0, 1)]
    loader = Loader(Mix(data, [1, 2], count=30), 30, shuffle=True, **place.options)
    (batch,) = loader
    boxes = zip(loader.sources, loader.corners, strict=True)
    assert batch.tolist() == [arrays[s][y : y + 3, x : x + 4].tolist() for s, (_, (y, x)) in boxes]


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda a: Mix([a, a], [1, -1], count=4), ValueError, "source 1 is -1"),
        (lambda a: Mix([a, a], [1, math.nan], count=4), ValueError, "source 1 is nan"),
        (lambda a: Mix([a, a], [0, 0.0], count=4), ValueError, "all zero"),
        (lambda a: Mix([a, a], [1, "2"], count=4), TypeError, "must be a number"),
        (lambda a: Mix([a, a], [1], count=4), ValueError, "2 sources and 1 weights"),
        (lambda a: Mix([a, a], [999, 1], count=4), ValueError, "source 1 .* count to 1000"),
        (lambda a: Mix([a], [1], count=0), ValueError, "count must be"),
        (lambda a: Mix(a, [1], count=4), TypeError, "list of data sets"),
        (lambda a: Mix([Mix([a], [1], count=1)], [1], count=4), TypeError, "in one Mix"),
        (lambda a: (Mix([a], [1], count=3), a), TypeError, "Mix"),
        (lambda a: Mix([a, (a, a)], [1, 1], count=4), ValueError, "tuple of 2, but .* single"),
        (lambda a: Mix([{"x": a}, {"y": a}], [1, 1], count=4), ValueError, "'y', but .* 'x'"),
        (lambda a: Mix([a, Field(a, shape=1)], [1, 1], count=4), ValueError, r"shape \(1,\)"),
        (lambda a: Mix([a, Field(a, cast="float64")], [1, 1], count=4), ValueError, "float64"),
        (lambda a: Mix([a, Field(a, count=0)], [1, 1], count=4), ValueError, "npy. has no records"),
    ],
)
def test_what_cannot_mix_is_refused(sources, make, error, words):
    with pytest.raises(error, match=words):
        Loader(make(*sources(3)))


def test_a_mix_takes_no_order(sources):
    with pytest.raises(ValueError, match="makes its own order"):
        Loader(Mix(sources(3), [1], count=3), order=[0])


def test_a_state_has_the_documented_words(sources):
    loader = Loader(Mix(sources(50, 9), [2, 1], count=90), 7, shuffle=True, seed=3)
    taken(loader, 2)
    words, digest = np.frombuffer(bytes.fromhex(loader.state_dict()["position"]), "<u8"), 0
    for value in 50, 60, 9, 30:
        digest = mix(digest + G + value)
    assert words[1:8].tolist() == [2 | 5 << 32, 3, 0, 14, 59, 90, 2]
    assert (len(words), words[9]) == (16, digest)
