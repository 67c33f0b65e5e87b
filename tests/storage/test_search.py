import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from people import EXTERNAL

import clipbias_flows as jobs
from clipbias.sketches import Part, Sketch, shortlist
from clipbias.vectors import cosines, unit


def sketched(vectors):
    return Sketch.of(vectors.__getitem__, len(vectors))


@given(
    st.integers(0, 99), st.integers(1, 40), st.integers(1, 300), st.integers(1, 300), st.sampled_from([1e-25, 1, 1e25])
)
def test_narrow_vectors_lose_none_of_their_best_whatever_their_scale_or_copies(seed, dim, count, distinct, scale):
    rng = np.random.default_rng(seed)
    vectors = (scale * rng.normal(1, 1, (distinct, dim))).astype(np.float32)[rng.integers(0, distinct, count)]
    query, columns = unit(rng.normal(size=dim)), np.sort(rng.integers(0, count, rng.integers(1, 2 * count)))
    (places,) = shortlist([Part.of(sketched(vectors), columns)], query, 5)
    scores = cosines(vectors[columns], query[None])[:, 0]
    assert np.sort(scores[places])[-5:] == pytest.approx(np.sort(scores)[-5:], abs=2e-3)


def test_a_query_far_from_every_cluster_finds_the_best_in_a_short_list():
    rng = np.random.default_rng(0)
    spread, centres = np.arange(1, 257) ** -0.5, rng.normal(size=(3, 256))
    parts = [(centre + spread * rng.standard_t(5, (3000, 256))).astype(np.float32) for centre in centres[[0, 0, 1]]]
    sketches, found = [Part(sketched(part)) for part in parts], []
    for query in unit(centres[2] + rng.normal(size=(30, 256))):
        rows = np.concatenate([3000 * part + places for part, places in enumerate(shortlist(sketches, query, 10))])
        found.append(np.isin(np.argsort(-cosines(np.vstack(parts), query[None])[:, 0])[:10], rows).mean())
        assert len(rows) < 30
    assert np.mean(found) >= 0.95


def test_an_index_is_built_unasked_and_search_follows_every_change(tmp_path, lake, monkeypatch):
    monkeypatch.setattr("clipbias_storage.embeddings.INDEX_FROM_ROWS", 100)
    vectors = np.random.default_rng(0).normal(size=(405, 16)).astype(np.float32)
    people = pl.DataFrame({"id": range(405), "vector": vectors}).with_columns(file=pl.format("{}.png", "id"))

    def check(ids):
        for condition, kept in (("id >= 0", ids), ("id % 3 = 0", ids[ids % 3 == 0]), ("id % 9 = 0", ids[ids % 9 == 0])):
            found = jobs.search(like="60.png", where=condition, limit=150, model=EXTERNAL, lake=lake)
            scores = cosines(vectors[kept[kept != 60]], unit(vectors[60:61]))[:, 0]
            assert found["score"].to_list() == sorted(scores, reverse=True)[:150]
            assert found["uri"][0].endswith(f"/{kept[kept != 60][scores.argmax()]}.png")

    for first, end, sketches in ((0, 300, 1), (50, 400, 2), (50, 405, 2)):
        people[first:end].write_parquet(tmp_path / "people.parquet")
        jobs.embed(tmp_path / "people.parquet", model=EXTERNAL, lake=lake)
        assert len(list(lake.glob("index_*/data/*"))) == sketches
        check(np.arange(first, end))
    jobs.forget(where="id > 200 AND id < 220", confirm=True, lake=lake)
    check(left := np.r_[50:201, 220:405])
    shutil.rmtree(next(lake.glob("index_*")))
    jobs.compact(lake=lake)
    assert list(lake.glob("index_*/data/*"))
    check(left)
