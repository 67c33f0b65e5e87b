import json
import os
import subprocess
import sys

import pytest
from support import command, one, typed

from clipbias_flows.catalog import JOBS


def imported_by(*arguments):
    line = [sys.executable, "-X", "importtime", "-m", "clipbias_flows", *map(str, arguments)]
    log = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    return {entry.rpartition("|")[2].strip() for entry in log.splitlines()}


def test_quick_commands_import_nothing_heavy(audited, tiny):
    lake, _ = audited
    assert not imported_by("--help") & {"torch", "prefect", "duckdb", "lance", "numpy"}
    assert imported_by("sql", "FROM runs", "--lake", lake) & {"torch", "prefect", "duckdb"} == {"duckdb"}


def test_every_job_has_a_command_whose_help_loads_no_model_and_no_prefect():
    script = """
import sys
from clipbias_flows.catalog import JOBS
from clipbias_flows.cli import main
for job in JOBS.values():
    sys.argv[1:] = [*job.title.split(), "--help"]
    try:
        main()
    except SystemExit as leaving:
        assert not leaving.code and not {"torch", "prefect"} & set(sys.modules), job.name
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert shown.returncode == 0, shown.stderr
    assert shown.stdout.count("Usage: clipbias") == len(JOBS)
    assert all(flag in shown.stdout for flag in ("--no-explain", "--fail-above", "--map", "--format", "--dask"))


def test_sql_prints_data_and_keeps_formulas_as_text(audited):
    query = "SELECT '=1+1' AS a, -2 AS b, '-2' AS c, '[bold]x' AS d, 'nan'::DOUBLE AS e, sum(1) AS f"
    outputs = {
        style: typed("sql", query, "--format", style, "--lake", audited[0]).stdout for style in ("csv", "json", "table")
    }
    assert outputs["csv"].splitlines()[1] == "'=1+1,-2,-2,[bold]x,nan,1"
    assert json.loads(outputs["json"]) == [{"a": "=1+1", "b": -2, "c": "-2", "d": "[bold]x", "e": None, "f": 1}]
    assert "[bold]x" in outputs["table"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["embed", "absent.csv"], 1, "does not exist"),
        (["embed", ".", "--precision", "half"], 2, "Use auto or float32"),
        (["audit"], 1, "There is no lake"),
        (["audit", "--nonsense"], 2, "No such option"),
    ],
)
def test_errors_have_a_status_and_no_traceback(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    result = typed(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr and "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_bad_sql_is_an_error_not_a_crash(audited):
    result = typed("sql", "FROM misrank_ratez", "--lake", audited[0])
    assert result.returncode == 1 and "misrank_rates" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.slow
def test_a_flow_starts_its_own_server_and_logs_to_standard_error(people, tiny, lake):
    result = command("audit", people, "--model", tiny, "--prefect", env=os.environ | {"CLIPBIAS_LAKE": str(lake)})
    assert result.returncode == 0, result.stderr
    assert "clipbias-audit" in result.stderr and "Task run 'shard" in result.stderr
    assert "Report: " in result.stdout and "INFO" not in result.stdout
    assert one(lake, "SELECT count(*) FROM roc_inputs") == 36
