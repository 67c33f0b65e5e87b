"""What an analyst meets: the connection, the comments, the exports and the page of queries."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import duckdb
import polars as pl
import pytest
from support import rows, typed, write_people, write_scored_people

import clipbias_flows as jobs
import clipbias_sql
from clipbias.errors import ClipbiasError
from clipbias_sql.catalog import view_names
from clipbias_sql.reference import reference

DOCS = Path(__file__).parents[2] / "docs"
QUERIES = re.findall(r"```sql\n(.*?)```", (DOCS / "queries.md").read_text(), re.DOTALL)
RATES = "FROM misrank_rates ORDER BY ALL"
UNCOMMENTED = (
    "SELECT table_name, column_name FROM duckdb_columns() WHERE comment IS NULL AND list_contains(?, table_name)"
)


@pytest.fixture(scope="module")
def busy(tmp_path_factory, tiny):
    """A lake with a gap that has grown, a reject, likelihoods and fixes."""
    folder = tmp_path_factory.mktemp("busy")
    common = {"model": tiny, "lake": folder / "lake"}
    people = write_people(folder / "people", 60)
    (people.parent / "0.png").write_text("damaged")
    jobs.audit(people, attributes=["age"], **common)
    jobs.fit_whitening(name="ref", **common)
    jobs.likelihood(fit="ref", **common)
    jobs.debias(methods=["balanced"], **common)
    jobs.audit(**write_scored_people(folder / "scored", tiny, common["lake"]), **common)
    with pytest.raises(jobs.GateError):
        jobs.audit(
            **write_scored_people(folder / "scored", tiny, common["lake"], handicap=2), fail_above=0.05, **common
        )
    return common["lake"]


def test_the_connection_is_an_ordinary_one(busy):
    with jobs.connect(busy) as connection:
        expected = jobs.sql(RATES, lake=busy)
        assert pl.read_database(RATES, connection).equals(expected)
        assert connection.cursor().sql(RATES).pl().equals(expected)
        mine = pl.DataFrame({"query": ["nurse"]})
        connection.register("mine", mine)
        assert connection.sql("FROM misrank_rates JOIN mine USING (query)").pl()["query"].unique().to_list() == [
            "nurse"
        ]


def test_every_view_and_column_has_a_comment_and_none_is_left_over(busy):
    with jobs.connect(busy) as connection:
        assert connection.sql(UNCOMMENTED, params=[view_names()]).fetchall() == []
        columns = {view: set(connection.view(view).columns) for view in view_names()}
    comments = dict(rows(busy, "SELECT view_name, comment FROM duckdb_views()"))
    assert all(comments[view].startswith("One row: ") for view in view_names())
    meanings = tomllib.loads("".join(map(Path.read_text, Path(clipbias_sql.__file__).parent.glob("columns/*.toml"))))
    assert set(meanings.pop("shared")) <= set().union(*columns.values())
    assert all(set(own) <= columns[view] for views, own in meanings.items() for view in views.split())


def test_the_reference_is_current():
    assert (DOCS / "views.md").read_text() == reference() + "\n", "run `make reference`"


def test_each_of_the_ten_queries_answers_and_does_so_from_an_export(busy, tmp_path):
    assert len(QUERIES) == 10
    with duckdb.connect(str(jobs.export(tmp_path / "all.duckdb", lake=busy)), read_only=True) as exported:
        for query in QUERIES:
            answer = jobs.sql(query, lake=busy)
            assert answer.height and exported.sql(query).pl().height == answer.height, query
        assert exported.sql(UNCOMMENTED, params=[view_names()]).fetchall() == []


@pytest.mark.skipif(shutil.which("duckdb") is None, reason="needs the plain DuckDB client")
def test_the_plain_client_gives_the_same_misrank_rates(busy, tmp_path):
    file = tmp_path / "it's here.duckdb"
    assert typed("export", file, "--lake", busy).returncode == 0

    def ask(query):
        line = ["duckdb", "-readonly", "-json", "-cmd", "SET autoinstall_known_extensions = false", file, query]
        return json.loads(subprocess.run(line, capture_output=True, check=True).stdout)

    assert ask(RATES) == jobs.sql(RATES, lake=busy).to_dicts()
    assert ask("SELECT comment FROM duckdb_tables() WHERE table_name = 'runs'")[0]["comment"].startswith("One row")
    assert ask("SELECT count(*) AS n FROM runs WHERE details ->> 'gate' = 'failed'") == [{"n": 1}]


def test_an_export_replaces_a_file_that_is_open_and_leaves_nothing_else(busy, tmp_path):
    file = jobs.export(tmp_path / "out/all.duckdb", views=["runs"], lake=busy)
    with duckdb.connect(str(file), read_only=True) as early:
        jobs.export(file, views=["misrank_rates"], dataset="scored", lake=busy)
        assert early.sql("SHOW TABLES").fetchall() == [("runs",)]
    with pytest.raises(ClipbiasError, match="no dataset"):
        jobs.export(file, dataset="absent", lake=busy)
    with duckdb.connect(str(file), read_only=True) as late:
        assert late.sql("SELECT DISTINCT dataset FROM misrank_rates").fetchall() == [("scored",)]
    assert list(file.parent.iterdir()) == [file]


def test_parquet_holds_the_views_and_vectors_only_on_request(busy, tmp_path):
    folder = jobs.export(tmp_path / "views", lake=busy)
    assert {path.stem for path in folder.iterdir()} == set(view_names()) - {"embeddings"}
    assert duckdb.sql(f"FROM '{folder}/misrank_rates.parquet' ORDER BY ALL").pl().equals(jobs.sql(RATES, lake=busy))
    assert (
        pl.read_parquet(jobs.export(tmp_path / "v.parquet", views=["embeddings"], lake=busy))["vector"].count() == 2459
    )
    with pytest.raises(ClipbiasError, match="holds one view"):
        jobs.export(tmp_path / "all.parquet", lake=busy)
