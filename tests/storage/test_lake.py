import numpy as np
import polars as pl
import pytest

from clipbias.errors import ClipbiasError
from clipbias_storage.embeddings import Embeddings
from clipbias_storage.lake import MARKER, Lake


def test_a_newer_lake_is_refused_untouched(tmp_path):
    (tmp_path / MARKER).write_text('{"format": 99}')
    with pytest.raises(ClipbiasError, match="format 99"):
        Lake.open(tmp_path, create=True)
    assert [path.name for path in tmp_path.iterdir()] == [MARKER]


def test_a_folder_of_other_files_does_not_become_a_lake(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(ClipbiasError, match="not a lake"):
        Lake.open(tmp_path, create=True)


def test_a_row_is_stored_once_and_only_if_finite(lake):
    embeddings, row = Embeddings(Lake.open(lake, create=True), "test"), pl.DataFrame({"content_key": ["a"]})
    for _ in range(2):
        embeddings.add(row, np.ones((1, 4), np.float32))
    with pytest.raises(ClipbiasError, match="not finite"):
        embeddings.add(pl.DataFrame({"content_key": ["b"]}), np.full((1, 4), np.nan, np.float32))
    assert embeddings.describe()["content_key"].to_list() == ["a"]
