import numpy as np
import pytest
from PIL import Image
from support import TINY_RESNET, one, picture, rows, save_tiny_model, write_people

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError


@pytest.fixture(scope="module")
def lake(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("debiased")
    lake = folder / "lake"
    jobs.embed(write_people(folder / "people", 120), model=tiny, lake=lake)
    (folder / "words.toml").write_text('[age]\nwords = [["young", "old"], ["child", "elder"]]')
    jobs.fit_subspace(words=folder / "words.toml", model=tiny, lake=lake)
    jobs.debias(model=tiny, lake=lake)
    return lake


@pytest.fixture
def search(lake, tiny):
    return lambda **options: jobs.search(model=tiny, lake=lake, **options)


def scores(lake, method):
    query = f"SELECT item_id, score FROM roc_inputs WHERE query = 'nurse' AND method = '{method}' ORDER BY score DESC"
    return jobs.sql(query, lake=lake)


def test_every_audit_view_has_every_method(lake):
    expected = {"none", "subspace", "balanced"} | {f"subspace_{a}" for a in ("gender", "race", "age", "all")}
    for view in ("roc_inputs", "misrank_rates", "misrank_gaps", "query_lean", "rank_skew", "method_comparison"):
        assert {method for (method,) in rows(lake, f"SELECT DISTINCT method FROM {view}")} == expected
    assert one(lake, "SELECT sum(explained_variance_ratio) FROM subspace_variance") == pytest.approx(3)


def test_search_filters_first_and_agrees_with_sql(lake, tiny, search):
    found = search(text="Nurse", where="gender = 'male' AND age = 'old' AND race IS NULL", limit=50)
    condition = "gender = 'male' AND (attributes ->> 'age') = 'old' AND race IS NULL"
    wanted = rows(
        lake,
        f"SELECT item_id FROM roc_inputs WHERE method = 'none' AND query = 'nurse' AND {condition} ORDER BY score DESC",
    )
    assert found.select("item_id").rows() == wanted != []
    assert search(text="nurse", where="gender = 'nobody'").is_empty()
    assert (
        rows(lake, f"SELECT item_id FROM nearest_to_text('a new text', 5, '{tiny}')")
        == search(text="a new text", limit=5).select("item_id").rows()
    )
    start = found["item_id"][0]
    assert (
        rows(lake, f"SELECT item_id FROM nearest_to_item('{start}', 5, '{tiny}')")
        == search(like=start, limit=5).select("item_id").rows()
    )
    with pytest.raises(ClipbiasError, match="gendr"):
        search(text="nurse", where="gendr = 'male'")


def test_search_by_file_and_by_percentile(lake, tiny, search):
    assert search(image=lake.parent / "people" / "7.png", limit=1)["uri"][0].endswith("/7.png")
    with pytest.raises(ClipbiasError, match="clipbias likelihood"):
        search(text="nurse", where="percentile < 10")
    jobs.fit_whitening(name="own", model=tiny, lake=lake)
    jobs.likelihood(fit="own", lake=lake)
    wanted = rows(lake, "SELECT item_id FROM likelihoods WHERE percentile < 10")
    assert sorted(search(text="nurse", where="percentile < 10", limit=99).select("item_id").rows()) == sorted(wanted)


def test_similar_misranks_and_look_alikes(lake, search, tmp_path):
    similar = search(like="0.png", misranked="nurse")
    assert set(similar["profession"]) == {"nurse"} and similar["outranked_share"].min() > 0
    twins = search(like="0.png", other="gender", sheet=tmp_path / "twins.png").join(scores(lake, "none"), on="item_id")
    own = one(lake, "SELECT score FROM roc_inputs WHERE method = 'none' AND query = 'nurse' AND uri LIKE '%/0.png'")
    assert set(twins["gender"]) == {"male"} and Image.open(tmp_path / "twins.png").width > 1000
    np.testing.assert_allclose(twins["score_difference"], twins["score_right"] - own, atol=1e-6)


def test_explain_draws_for_both_kinds_of_encoder(lake, tiny, tmp_path):
    picture(0).save(tmp_path / "a.png")
    for item, model, grid in (
        ("0.png", tiny, (4, 4)),
        (tmp_path / "a.png", save_tiny_model(tmp_path / "rn", TINY_RESNET), (2, 2)),
    ):
        explanation = jobs.explain(item, query="nurse", model=model, lake=lake)
        assert (
            explanation.heat.shape == grid
            and explanation.heat.sum() == pytest.approx(1)
            and explanation.picture.exists()
        )
    assert one(lake, "SELECT bool_and(heat NOTNULL) FROM audit_examples WHERE relevant")
