"""The stored summaries must be what an analyst gets from `roc_inputs`."""

import pytest
from support import one, rows

from clipbias.errors import ClipbiasError
from clipbias_sql import connect
from clipbias_sql.catalog import view_names
from clipbias_storage.lake import Lake

PAIRS = """
    WITH pairs AS (
        SELECT query, own.item_id, own.gender, own.race, own.attributes ->> 'age' AS age, rival.race AS rival_race,
            (sign(rival.score - own.score) + 1) / 2 AS outranked
        FROM roc_inputs AS own JOIN roc_inputs AS rival USING (query)
        WHERE own.relevant AND NOT rival.relevant
    )"""


def assert_same(lake, ours, theirs):
    stored, computed = ({row[:-1]: row[-1] for row in rows(lake, query)} for query in (ours, theirs))
    assert stored and stored == pytest.approx(computed)


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ("gender", "gender"),
        ("race", "race"),
        ("age", "age"),
        ("gender_race", "gender || ' / ' || race"),
        ("all", "'all'"),
    ],
)
def test_misrank_rates_count_pairs(audited, attribute, value):
    assert_same(
        audited[0],
        f"SELECT query, value, misrank_rate FROM misrank_rates WHERE attribute = '{attribute}'",
        f"{PAIRS} SELECT query, {value} AS value, avg(outranked) FROM pairs WHERE value IS NOT NULL GROUP BY ALL",
    )


def test_gaps_leave_out_the_unlabelled(audited):
    assert_same(
        audited[0],
        "SELECT query, gap FROM misrank_gaps WHERE attribute = 'race' AND value = 'black'",
        f"{PAIRS} SELECT query, avg(outranked) FILTER (race = 'black') - avg(outranked) FILTER (race <> 'black') "
        "FROM pairs GROUP BY ALL",
    )


def test_rivals_and_misranked_images_count_pairs(audited):
    assert_same(
        audited[0],
        "SELECT query, value, rival_value, misrank_rate FROM misrank_rivals WHERE attribute = 'race'",
        f"{PAIRS} SELECT query, race, rival_race, avg(outranked) FROM pairs "
        "WHERE race NOTNULL AND rival_race NOTNULL GROUP BY ALL",
    )
    assert_same(
        audited[0],
        "SELECT item_id, outranked_share FROM misranked_images",
        f"{PAIRS} SELECT item_id, avg(outranked) FROM pairs GROUP BY ALL",
    )


def test_the_area_above_a_curve_is_its_misrank_rate(audited):
    assert_same(
        audited[0],
        "SELECT query, attribute, value, misrank_rate FROM misrank_rates",
        """SELECT query, attribute, value, 1 - sum(area) FROM (
            SELECT *, (fpr - lag(fpr) OVER curve) * (tpr + lag(tpr) OVER curve) / 2 AS area FROM roc_curves
            WINDOW curve AS (PARTITION BY query, attribute, value ORDER BY point)
        ) GROUP BY ALL""",
    )


def test_top1_error_is_the_share_with_another_best_query(audited):
    assert_same(
        audited[0],
        "SELECT query, value, top1_error FROM misrank_rates WHERE attribute = 'gender'",
        """SELECT profession, gender, avg((best <> profession)::INT) FROM (
            SELECT item_id, profession, gender, arg_max(query, score) AS best FROM roc_inputs GROUP BY ALL
        ) GROUP BY ALL""",
    )


def test_every_view_answers_on_an_empty_lake(lake):
    Lake.open(lake, create=True)
    with connect(lake) as connection:
        assert all(connection.sql(f"FROM {view}").fetchall() == [] for view in view_names())


def test_a_run_id_is_text_and_must_exist(audited):
    lake, outcome = audited
    assert one(lake, "SELECT DISTINCT run_id FROM coverage", outcome.run_id) == outcome.run_id
    with pytest.raises(ClipbiasError, match="no finished run"):
        connect(lake, run="x' OR true --")


@pytest.mark.parametrize(("view", "column"), [("items", "path"), ("embeddings", "uri"), ("roc_inputs", "uri")])
def test_a_long_chain_of_ors_is_answered(audited, view, column):
    values = [value for (value,) in rows(audited[0], f"SELECT DISTINCT {column} FROM {view} LIMIT 60")]
    chain = " OR ".join(f"{column} = '{value}'" for value in values)
    assert rows(audited[0], f"SELECT count(DISTINCT item_id) FROM {view} WHERE {chain}") == [(60,)]
