# SPDX-License-Identifier: MIT
"""Records of any length, from the caller's table."""

import numpy as np
import pytest
import torch

import pinstage
from pinstage import Loader, Records

LENGTHS = np.array([3, 0, 700, 1, 0, 0, 5000, 2, 9, 40, 0])
STARTS = np.cumsum(LENGTHS) - LENGTHS


@pytest.fixture
def tokens(tmp_path):
    values = np.random.default_rng(0).integers(0, 65536, LENGTHS.sum()).astype("uint16")
    values.tofile(tmp_path / "tokens")
    return tmp_path / "tokens", [row.tolist() for row in np.split(values, STARTS[1:])]


def documents(path, **options):
    return Records(path, offset=2 * STARTS, length=2 * LENGTHS, dtype="uint16", **options)


@pytest.mark.parametrize("framework", ["pt", "np"])
@pytest.mark.parametrize("batch_size", [1, 4, 100])
def test_records_come_beside_a_fixed_field(tokens, tmp_path, framework, batch_size):
    path, rows = tokens
    np.save(tmp_path / "labels.npy", np.arange(len(rows)))
    fields = {"text": documents(path, widen="int64"), "label": tmp_path / "labels.npy"}
    seen = []
    for batch in Loader(fields, batch_size, shuffle=True, device="cpu", framework=framework):
        text, labels = batch["text"], batch["label"].tolist()
        assert isinstance(text, pinstage.Ragged)
        assert text.offsets.tolist() == [0, *np.cumsum(LENGTHS[labels])]
        assert len(text.data) == LENGTHS[labels].sum()
        assert [row.tolist() for row in text.split()] == [rows[label] for label in labels]
        seen += labels
    assert sorted(seen) == list(range(len(rows)))


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
def test_workers_share_inherited_records_without_their_padding(tokens):
    class Shared(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(Loader(records, 4, split_workers=True, device="cpu"))

    path, rows = tokens
    records = documents(path, widen="int32")
    workers = {"num_workers": 2, "multiprocessing_context": "fork"}
    batches = list(torch.utils.data.DataLoader(Shared(), batch_size=None, **workers))
    assert [row.tolist() for batch in batches for row in batch.split()] == rows
    assert sum(len(batch.data) for batch in batches) == LENGTHS.sum()


def test_records_are_cast(tokens):
    path, rows = tokens
    ((data, _),) = Loader(documents(path, cast="float32", scale=0.5), 100, device="cpu")
    assert data.dtype == torch.float32
    assert data.tolist() == [value / 2 for row in rows for value in row]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"offset": [0, 11510], "length": [1, 1]}, "record 1, .* leaves .*tokens"),
        ({"offset": [0], "length": [1], "file": [1]}, "record 0 is in file 1"),
        ({"offset": [-1], "length": [1]}, "offset has a number that is negative"),
        ({"offset": [0], "length": [1, 1]}, "offset has 1 numbers and length has 2"),
        ({"offset": [0.5], "length": [1]}, "offset must be a row of integers"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(tokens, table, words):
    with pytest.raises((ValueError, TypeError), match=words):
        Records(tokens[0], **table)


def test_a_file_that_changed_since_it_was_indexed_is_refused(tokens):
    path, _ = tokens
    records = documents(path)
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(OSError, match="tokens has changed since its records were indexed"):
        Loader(records, device="cpu")


def test_a_data_set_without_records_is_refused_for_that_reason(path):
    path.write_bytes(b"x")
    with pytest.raises(ValueError, match=r"has no records; check"):
        Loader(Records(path, offset=[], length=[]), device="cpu")
