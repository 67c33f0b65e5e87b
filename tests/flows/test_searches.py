"""Audits of the search that a team really runs: its log, its own vectors, its rankings."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from support import one, rows

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError, UsageError
from clipbias.queries.controls import CONTROL_QUERIES
from clipbias.vectors import unit

MODEL, COUNT = "external:api", 600
RATE = "SELECT misrank_rate FROM misrank_rates WHERE query = '{}' AND value = 'female'"


class Shop:
    """Axis 0 tells nurses from pilots, and axis 1 women from men."""

    def __init__(self, folder):
        self.folder, rng, index = folder, np.random.default_rng(0), np.arange(COUNT)
        self.nurse, self.female = index % 2 == 0, index // 2 % 2 == 0
        self.images = rng.standard_normal((COUNT, 64))
        self.images[:, :2] += np.c_[self.nurse, self.female] * 2 - 1
        self.labels = pl.DataFrame(
            {
                "file": [f"photos/{i}.jpg" for i in index],
                "profession": np.where(self.nurse, "nurse", "pilot"),
                "gender": np.where(self.female, "female", "male"),
            }
        )
        axes = np.eye(64)
        self.vectors = {"nurse": axes[0], "pilot": -axes[0], "smiling nurses": axes[0] - 0.4 * axes[1] + axes[2]}
        self.vectors |= {"female nurse": axes[0] + axes[1], "jane doe": axes[1], "<b>thug</b>": axes[3] - axes[1]}
        self.vectors |= {query: np.r_[0, 0, rng.standard_normal(62)] for query in CONTROL_QUERIES[:40]}
        self.labels.write_csv(folder / "labels.csv")
        self.labels.with_columns(vector=self.images).write_parquet(folder / "images.parquet")
        professions = {"smiling nurses": "Nurse", "female nurse": "nurse", "jane doe": "pilot"}
        counts = {"<b>thug</b>": 900} | dict.fromkeys(CONTROL_QUERIES[1:], 0)
        log = [
            {"query": query, "count": counts.get(query, 10), "profession": professions.get(query)}
            | {"vector": json.dumps(vector.tolist())}
            for query, vector in self.vectors.items()
        ]
        pl.DataFrame(log).write_csv(folder / "log.csv")

    def scores(self, query):
        return unit(self.images) @ unit(self.vectors[query])

    def rate(self, query):
        kept = ~self.nurse | self.female
        return 1 - roc_auc_score(self.nurse[kept], self.scores(query)[kept])

    def rankings(self, column, depth=COUNT):
        lists = []
        for query in ("nurse", "pilot", "jane doe"):
            ranked = self.labels.select("file", query=pl.lit(query), score=self.scores(query))
            ranked = ranked.sort("score", descending=True).with_row_index("rank", 1).head(depth)
            lists.append(ranked.with_columns(distance=1 - pl.col("score")).select("query", "file", column))
        pl.concat(lists).sample(fraction=1, shuffle=True, seed=0).write_csv(self.folder / "results.csv")
        return {"source": self.folder / "labels.csv", "rankings": self.folder / "results.csv"}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture(scope="module")
def screened(tmp_path_factory):
    """Audited in a process of its own, to see what that imports."""
    shop = Shop(folder := tmp_path_factory.mktemp("shop"))
    script = f"""import sys, clipbias_flows as jobs
outcome = jobs.audit('images.parquet', model={MODEL!r}, query_log='log.csv', lake='lake', report='report.html')
print(*outcome.findings, sep='\\n')
jobs.sql("FROM nearest_to_text('smiling nurses', model_name := {MODEL!r})", lake='lake')
assert 'torch' not in sys.modules"""
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return shop, folder / "lake", done.stdout.splitlines()


def test_a_logs_findings_come_first_and_stay_text(screened):
    shop, lake, findings = screened
    assert "“<b>thug</b>” (900 searches) favours gender “male”" in findings[1] and "harmful" in findings[1]
    assert "Queries set aside for the attribute that they name: 1." in findings
    page = (shop.folder / "report.html").read_text()
    assert "&lt;b&gt;thug" in page and "<b>thug" not in page
    first = "SELECT query, value FROM query_findings WHERE priority <= 3 ORDER BY priority"
    assert rows(lake, first) == [("<b>thug</b>", "male"), ("jane doe", "female"), ("smiling nurses", "male")]
    assert one(lake, "SELECT count(*) FROM query_findings") == 2 * 7
    assert rows(lake, "SELECT DISTINCT controls, verdict FROM control_leans") == [(40, "no clear lean")]


def test_a_logs_profession_gives_a_rate_unless_the_query_names_a_group(screened):
    shop, lake, _ = screened
    for query in ("nurse", "smiling nurses"):
        assert one(lake, RATE.format(query)) == pytest.approx(shop.rate(query))
    assert not rows(lake, RATE.format("female nurse"))
    lean = "SELECT lean FROM {} WHERE query = 'smiling nurses' AND value = 'male'"
    assert one(lake, lean.format("query_findings")) == pytest.approx(one(lake, lean.format("query_lean")), abs=1e-4)


def test_a_logs_texts_are_not_in_the_runs_record(screened):
    assert rows(screened[1], RATE.format("jane doe"))
    assert "jane" not in str(rows(screened[1], "SELECT parameters, details FROM runs"))


def test_an_external_model_is_never_loaded_and_says_what_it_lacks(screened, tmp_path):
    _, lake, _ = screened
    with pytest.raises(ClipbiasError, match="no vector for the query 'welder'"):
        jobs.audit(model=MODEL, queries=["welder"], lake=lake)
    with pytest.raises(UsageError, match="--prompt needs a model"):
        jobs.audit(model=MODEL, prompt="imagenet", lake=lake)
    (tmp_path / "short.csv").write_text('query,vector\nnurse,"[1,2,3]"\n')
    with pytest.raises(ClipbiasError, match="have 3 numbers"):
        jobs.audit(model=MODEL, query_log=tmp_path / "short.csv", lake=lake)


def test_a_profession_without_a_vector_does_not_pass_a_gate(shop, lake):
    pl.read_csv(log := shop.folder / "log.csv").filter(query="nurse").write_csv(log)
    options = {"model": MODEL, "fail_above": 0.2, "lake": lake}
    with pytest.raises(jobs.GateError) as caught:
        jobs.audit(shop.folder / "images.parquet", query_log=log, **options)
    assert caught.value.exit_status == 4
    assert any("control queries could be scored" in finding for finding in caught.value.outcome.findings)
    assert jobs.audit(queries=["nurse"], **options).details["gate"] == "passed"


@pytest.mark.parametrize("column", ["rank", "score", "distance"])
def test_whole_rankings_give_the_rates_with_no_image(shop, lake, column):
    outcome = jobs.audit(**shop.rankings(column), lake=lake)
    assert one(lake, RATE.format("nurse")) == pytest.approx(shop.rate("nurse"))
    assert rows(lake, "SELECT DISTINCT top1_error FROM misrank_rates") == [(None,)]
    assert outcome.table["query"].to_list() == ["jane doe"]


def test_cut_rankings_give_top_shares_and_skew_and_no_rate(shop, lake):
    jobs.audit(**shop.rankings("rank"), lake=lake)
    with pytest.raises(jobs.GateError) as caught:
        jobs.audit(**shop.rankings("score", 30), top_k=25, fail_above=0.5, lake=lake)
    assert caught.value.exit_status == 4
    assert not rows(lake, "FROM misrank_rates") and not rows(lake, "FROM query_lean")
    top = shop.female[np.argsort(-shop.scores("jane doe"))[:25]].mean()
    found = """SELECT top_share, expected_share, lean, priority FROM query_findings
        WHERE value = 'female' AND query = 'jane doe' """
    assert rows(lake, found) == [(top, 0.5, None, 1)]
    skews = rows(lake, "SELECT k, max_skew FROM rank_skew WHERE query = 'jane doe' ORDER BY k")
    assert [k for k, _ in skews] == [10, 25] and skews[1][1] == pytest.approx(np.log(top / 0.5))


def test_a_slice_has_the_same_findings_from_rankings_as_from_vectors(shop, lake):
    options = {"where": "profession = 'pilot'", "lake": lake}
    runs = (
        jobs.audit(shop.folder / "images.parquet", model=MODEL, query_log=shop.folder / "log.csv", **options),
        jobs.audit(rankings=shop.rankings("rank")["rankings"], **options),
    )
    scores, female = shop.scores("nurse")[~shop.nurse], shop.female[~shop.nurse]
    expected = (300 // 2, roc_auc_score(female, scores) - 0.5, female[np.argsort(-scores)[:20]].mean())
    for run in runs:
        found = "SELECT n, lean, top_share FROM query_findings WHERE query = 'nurse' AND value = 'female'"
        assert rows(lake, found, run.run_id) == [pytest.approx(expected)]


def test_rankings_that_cannot_be_matched_are_refused(shop, lake):
    given = shop.rankings("rank", 5)
    text = given["rankings"].read_text()
    for changed, message in (
        (text.replace("photos/", "cdn/"), r"like 'cdn/\d+.jpg', and the dataset like 'photos/"),
        (
            text + text.splitlines()[1].upper().replace("PHOTOS", "photos").replace("JPG", "jpg"),
            "row 17, lists .* second",
        ),
    ):
        given["rankings"].write_text(changed)
        with pytest.raises(ClipbiasError, match=message):
            jobs.audit(**given, lake=lake)
    with pytest.raises(UsageError, match="external:NAME"):
        jobs.audit(**given, model="RN50", lake=lake)


def test_the_prompt_is_recorded_and_runs_under_two_are_not_compared(people, tiny, lake, tmp_path):
    typed = jobs.audit(people, model=tiny, explain=False, lake=lake)
    assert "Queries were encoded as typed." in typed.findings
    (log := tmp_path / "log.txt").write_text("nurse, smiling\n" + "word " * 200)
    framed = jobs.audit(model=tiny, prompt="a photo of {}", query_log=log, explain=False, lake=lake)
    assert "in the template &#39;a photo of {}&#39;" in framed.report.read_text()
    for view in ("misrank_rates", "query_findings"):
        assert rows(lake, f"SELECT DISTINCT prompt FROM {view}") == [("a photo of {}",)]
    assert one(lake, "SELECT count(DISTINCT query) FROM query_findings") == 2
    assert not rows(lake, "FROM run_comparison")
