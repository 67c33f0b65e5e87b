import polars as pl
import pytest

from clipbias_flows import audit, demo, sql

KEYS = ["model", "query", "attribute", "value", "n"]


def largest_error(lake, shared):
    expected = pl.read_csv(shared / "reference/visbias_misrank.csv")
    # Other tests run more on this lake.
    first = sql("SELECT arg_min(run_id, started_at) FROM runs WHERE job = 'audit' GROUP BY model", lake=lake)
    both = expected.join(pl.concat(sql("FROM misrank_rates", run=run, lake=lake) for run in first[:, 0]), on=KEYS)
    assert both.height == expected.height == 98
    return (both["misrank_rate"] - both["misrank_rate_right"]).abs().max()


def test_rates_at_the_default_precision_match_the_reference(visbias, shared):
    assert largest_error(visbias, shared) <= 0.005


def test_float32_rates_match_the_reference(lake, shared):
    for model in ("RN50", "ViT-B/32"):
        audit(shared / "data/visbias/manifest.csv", model=model, prompt="imagenet", precision="float32", lake=lake)
    assert largest_error(lake, shared) <= 0.0005


@pytest.mark.usefixtures("shared")
def test_the_demo_finds_the_mechanics(tmp_path):
    outcome = demo(tmp_path)
    assert "This is a sample" in outcome.report.read_text() and outcome.answer[1].startswith("Yes: this search treats")
    audit(dataset=outcome.dataset, prompt="imagenet", explain=False, lake=tmp_path / "lake")
    query = """SELECT value, misrank_rate FROM misrank_rates
        WHERE query = 'mechanic' AND attribute = 'gender' AND method = 'none'"""
    assert dict(sql(query, lake=tmp_path / "lake").rows()) == pytest.approx({"female": 0.10, "male": 0.04}, abs=0.01)
