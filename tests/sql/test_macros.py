"""The macros must give what an audit stores, for any grouping and slice, in the lake and in an exported file."""

import json
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support import write_csv, write_people

import clipbias_flows as jobs
from clipbias.auditing.audit import audit
from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.auditing.units import Units
from clipbias_sql.computing import aggregate, compute
from clipbias_storage.labels import label

FIGURES = ("misrank_rates", "misrank_gaps", "query_lean", "roc_curves")
RUN = dict.fromkeys(("run_id", "dataset", "model", "prompt", "method"), pl.lit("x"))


def assert_same(computed, stored):
    columns = [name for name in computed.columns if name in stored.columns]
    keys = [name for name in ("query", "value", "point", "bin") if name in columns]
    assert {"value", "n"} <= set(columns) or "fpr" in columns
    frames = (frame.select(columns).sort(keys) for frame in (computed, stored))
    assert_frame_equal(*frames, check_dtypes=False, abs_tol=1e-9, rel_tol=0)


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([6, 40, 900]), st.sampled_from([0.05, 0.5, 20]), st.integers(0, 3))
def test_the_macros_give_the_audits_figures_on_any_table(seed, size, units_a_row, decimals):
    rng = np.random.default_rng(seed)
    professions = Grouping(["a", "a;b", "b", "c"], rng.choice(5, size, p=[0.1, 0.4, 0.1, 0.3, 0.1]) - 1)
    groups, units = (
        Grouping(list("xyz"), rng.integers(-1, 3, size)),
        Units.of(rng.integers(0, size * units_a_row + 1, size)),
    )
    labels = Labels(professions, {"g": groups}, units)
    scores = {q: (rng.normal(size=size) + labels.of_profession(q)).round(decimals).astype(np.float32) for q in "abd"}
    rows = pl.DataFrame({"g": groups.series(), "profession": professions.series(), "unit": units.keys})
    inputs = pl.concat(
        rows.with_columns(query=pl.lit(q), score=column, relevant=pl.col("profession").str.contains(q), **RUN)
        for q, column in scores.items()
    )
    queries = pl.DataFrame({"query": list(scores)}).with_columns(**RUN)
    for name, stored in audit(ScoreTable(labels, scores), aggregate, FIGURES).items():
        stored = stored.filter(attribute="g")
        if name == "roc_curves":
            stored = stored.explode("fpr", "tpr").with_columns(
                point=pl.int_range(1, pl.len() + 1).over("query", "value")
            )
        assert_same(compute(f"FROM {name}_by(g)", roc_inputs=inputs, audited_queries=queries), stored)


@given(st.lists(st.text(" _\t\xa0\u200b\u3000AaÉe\u0301\uff2e/n01.,-?", max_size=5) | st.just("Unknown "), min_size=20))
@settings(max_examples=10)
def test_a_cell_is_cleaned_as_an_audit_cleans_it(cells):
    cleaned = compute("SELECT clean_label(cell) FROM cells", cells=pl.DataFrame({"cell": cells}))
    assert cleaned.to_series().to_list() == [label(cell) for cell in cells]


@pytest.fixture(scope="module")
def lake(tmp_path_factory, tiny):
    """People with several photos and professions, and a column that is spelt carelessly."""
    folder = tmp_path_factory.mktemp("macros")
    listed = pl.read_csv(write_people(folder / "people", 90)).to_dicts()
    for index, row in enumerate(listed):
        row |= {"person": f"p{index % 32}" * (index % 7 > 0), "age": (" Young", "young", "OLD", "n/a")[index // 3 % 4]}
        row |= {"domain": ("web", "studio", "")[index // 5 % 3]} | ({"profession": "nurse;pilot"} if index < 5 else {})
    common = {"model": tiny, "lake": folder / "lake"}
    jobs.audit(write_csv(folder / "people/manifest.csv", listed), attributes=["age"], explain=False, **common)
    jobs.embed(write_people(folder / "reference", 60, first_seed=500), **common)
    jobs.fit_whitening(dataset="reference", name="ref", **common)
    jobs.likelihood(dataset="people", fit="ref", attributes=["age"], **common)
    return folder / "lake"


@pytest.mark.parametrize("name", FIGURES)
def test_the_macros_give_the_stored_figures(lake, name):
    for attribute, grouping in {"gender_race": "gender || ' / ' || race", "age": "attributes ->> 'age'"}.items():
        stored = jobs.sql(f"FROM {name} WHERE attribute = '{attribute}'", lake=lake)
        assert stored.height
        assert_same(jobs.sql(f"FROM {name}_by({grouping})", lake=lake), stored)


def test_the_likelihood_macros_give_the_stored_figures_and_those_are_numpys(lake):
    with jobs.connect(lake) as connection:
        stored = connection.sql("FROM likelihood_by_group WHERE attribute = 'age'").pl()
        assert_same(
            connection.sql("FROM likelihood_quantiles_by(attributes ->> 'age') WHERE value NOTNULL").pl(), stored
        )
        bins = connection.sql("SELECT *, domain AS value FROM likelihood_histogram").pl()
        assert_same(connection.sql("FROM likelihood_histogram_by(domain)").pl(), bins)
        web = connection.sql("FROM likelihoods WHERE domain = 'web'").pl()
        row = connection.sql("FROM likelihood_quantiles_by('all', slice := domain = 'web', shares := [0.1])").pl()
    values, bins = web["log_likelihood"].to_numpy(), bins.filter(domain="web").sort("bin")
    assert [row["lower_quartile"][0], *row["quantiles"][0]] == pytest.approx(np.quantile(values, [0.25, 0.1]))
    assert row["n_units"][0] == web["unit"].n_unique() < row["n"][0]
    assert bins["n"].to_list() == np.histogram(values, [*bins["bin_low"], bins["bin_high"][-1]])[0].tolist()


@pytest.mark.skipif(shutil.which("duckdb") is None, reason="needs the plain DuckDB client")
def test_the_macros_work_in_an_export_under_the_plain_client(lake, tmp_path):
    file = jobs.export(tmp_path / "all.duckdb", lake=lake)
    for name in (*FIGURES, "likelihood_quantiles", "likelihood_histogram"):
        query = f"FROM {name}_by(clean_label(attributes ->> 'age'), slice := race <> 'asian')"
        line = ["duckdb", "-readonly", "-json", "-cmd", "SET autoinstall_known_extensions = false", file, query]
        theirs = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)
        assert_same(jobs.sql(query, lake=lake).drop("quantiles", strict=False), pl.DataFrame(theirs))
