"""What is worked out for whole columns at once agrees with the plain definition for one cell."""

import hashlib
import json
import os

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from source_files import read, write

from clipbias.errors import ClipbiasError
from clipbias_storage import files, labels
from clipbias_storage.cleaning import Cleaner
from clipbias_storage.items import item_id, item_ids
from clipbias_storage.sources import delimited, vectors
from clipbias_storage.sources.finder import Finder
from clipbias_storage.sources.record import Record, Records

CELLS = st.lists(st.text('aZ1 _-./\\:"\t\0\x7fé\u200b', min_size=1, max_size=6), min_size=1, max_size=8)


@given(CELLS)
def test_spellings_ids_paths_and_attributes(tmp_path_factory, cells):
    column, finder = pl.Series(cells), Finder(tmp_path_factory.getbasetemp())
    assert labels.spellings(column).to_list() == list(map(labels.spelling, cells))
    assert labels.all_single_spaced(column).to_list() == list(map(labels.single_spaced, cells))
    assert item_ids("d", column, column).to_list() == [item_id("d", cell, cell) for cell in cells]
    assert finder.each(column, on_disk=False).rows() == list(map(finder.as_named, cells))
    others = dict(zip(cells, reversed(cells), strict=True))
    rows = Cleaner().clean(Records.of([Record(columns=others), Record()]))
    assert rows["attributes"].to_list() == [json.dumps(others, ensure_ascii=False, sort_keys=True), None]


def test_a_vector_is_known_by_the_sha256_of_its_numbers():
    matrix = np.float32([[1, 2], [3, 4], [5, 6]])[1:]
    assert files.vector_hashes(matrix).to_list() == ["vector-" + hashlib.sha256(row).hexdigest()[:32] for row in matrix]


@pytest.mark.parametrize("page_rows", [1, 2, 3])
def test_rows_and_their_vectors_stay_together_across_pages_and_on_the_disk(tmp_path, monkeypatch, page_rows):
    text = 'file,note,emb\na,x,[1 0]\nb,"two\nlines, or\nthree",[2 0]\n\nc,y,\nd,z,[4 0]\na,x,[1 0]\n'
    whole = read(source := write(tmp_path, {"m.csv": text})).items
    monkeypatch.setattr(delimited, "PAGE_ROWS", page_rows)
    monkeypatch.setattr(vectors, "_MOST_IN_MEMORY", 8)
    paged = read(source)
    assert paged.items.equals(whole) and whole["path"].to_list() == list("abcd")
    assert paged.vectors.take(whole["vector"].drop_nulls().to_numpy())[:, 0].tolist() == [1, 2, 4]


def test_a_file_of_vectors_that_is_rewritten_meanwhile_is_refused(tmp_path):
    np.save(file := tmp_path / "v.npy", np.eye(2))
    source = read(write(tmp_path, {"m.csv": "file\na\nb"}), vectors=str(file))
    os.utime(file, (0, 0))
    with pytest.raises(ClipbiasError, match="changed while"):
        source.vectors.take(np.arange(2))
