"""Every job that reads a lake, and every view, at each size: as a command, as a Python call and beside a baseline.

The jobs run in order on one lake for each interface, as a team would run them. Each timing is of one new process.
"""

import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import clipbias_flows
from benchmarks import baselines
from benchmarks.lakes import DATASET, HOME, new_lake, synthetic_source
from benchmarks.measuring import Cost, command, header, isolated, row, seconds
from clipbias.encoding.names import DEFAULT_MODEL
from clipbias_flows.flows import FLOWS
from clipbias_flows.schedules.server import configured_api, prefect_server
from clipbias_sql.catalog import view_names
from clipbias_storage.lake import Lake
from clipbias_storage.runs import finished_runs

SIZES = (1000, 100_000, 1_000_000)
_FLAGS = {"methods": "method", "confirm": "yes"}


@dataclass(frozen=True)
class Case:
    title: str
    job: str
    arguments: tuple[Any, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    baseline: Callable[[], object] | None = None


def main(sizes: tuple[int, ...] = SIZES) -> None:
    for size in sizes:
        with tempfile.TemporaryDirectory(dir=HOME.parent) as scratch:
            print(f"\n### {size:,} items")
            _jobs(size, Path(scratch), with_flows=size == min(SIZES))


def _jobs(size: int, scratch: Path, with_flows: bool) -> None:
    source, interfaces = synthetic_source(size), [as_command, as_call, *[_as_flow] * with_flows]
    lakes = [new_lake(scratch / interface.__name__ / "lake") for interface in interfaces]
    header("job", "command s", "call s", *["flow s"] * with_flows, "peak GB", "baseline s", "peak GB", "x baseline")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    views: list[tuple[object, ...]] = []
    with prefect_server(port) if with_flows else nullcontext():
        for cases in zip(*(_cases(source, lake, scratch / "lancedb") for lake in lakes), strict=True):
            if cases[0].job == "forget":
                views = list(_views(lakes[1]))
            costs = [interface(case) for interface, case in zip(interfaces, cases, strict=True)]
            theirs = cases[1].baseline and isolated(cases[1].baseline, keep=cases[1].title == "audit")
            if cases[1].title == "audit":
                check_rates(lakes[1], theirs.result)
            beside = (theirs.seconds, theirs.gigabytes, theirs.seconds / costs[1].seconds) if theirs else ("",) * 3
            peak = max(cost.gigabytes for cost in costs[:2])
            row(cases[0].title, *(cost.seconds if cost else "" for cost in costs), peak, *beside)
    header("view", "rows", "call s", "peak GB", "exported file s")
    for cells in views:
        row(*cells)


def _cases(source: dict[str, Path], lake: Path, theirs: Path) -> Iterator[Case]:
    """Each is made when its turn comes, as some name what an earlier one stored."""

    def case(title: str, job: str, *arguments: Any, baseline: Any = None, **options: Any) -> Case:
        return Case(title, job, arguments, options | {"lake": lake}, baseline)

    reading = {"vectors": source["vectors"], "dataset": DATASET, "model": DEFAULT_MODEL}
    for title in ("embed, from vectors", "embed, unchanged"):
        yield case(title, "embed", source["source"], **reading, baseline=partial(baselines.ingest, source, theirs))
    yield case("audit", "audit", baseline=partial(baselines.audit, lake))

    config = lake.parent / "weekly.toml"
    config.write_text(f'[[steps]]\njob = "audit"\ndataset = "{DATASET}"')
    yield Case("pipeline: an audit, and what changed", "pipeline", (config,))
    yield Case("pipeline, unchanged", "pipeline", (config,))
    after, before = (run["run_id"] for run in finished_runs(Lake.open(lake), job="audit"))
    yield case("compare", "compare", before, after, baseline=partial(baselines.compare, lake))
    yield case("report", "report", run=after)
    yield case("fit whitening", "fit_whitening", name="own", baseline=partial(baselines.whiten, lake))
    yield case("likelihood", "likelihood", fit="own", baseline=partial(baselines.likelihood, lake))

    whitening, files = clipbias_flows.load_whitening("own", lake=lake), {}
    for name in ("mean", "matrix"):
        np.save(files.setdefault(name, lake.parent / f"{name}.npy"), getattr(whitening, name))
    yield case(
        "fit import", "fit_import", **files, name="other", modality="image", model=DEFAULT_MODEL, reference=DATASET
    )
    yield case("fit subspace, words cached", "fit_subspace")
    yield case("fit attributes", "fit_attributes", model=DEFAULT_MODEL, baseline=partial(baselines.probes, lake))
    yield case("search", "search", text="nurse", where="gender = 'male'", baseline=partial(baselines.search, theirs))
    pair = ("photos/1.jpg", "photos/2.jpg")
    yield case("interpolate", "interpolate", *pair, fit="own", baseline=partial(baselines.nearest, lake, 13))

    database, query = lake.parent / "views.duckdb", "FROM misrank_gaps"
    yield case("export", "export", database, baseline=partial(baselines.copy_file, database))
    yield case("export, as Parquet", "export", lake.parent / "parquet")
    shutil.rmtree(lake.parent / "parquet", ignore_errors=True)
    yield case("sql, a summary view", "sql", query, baseline=partial(baselines.query_file, database, query))
    yield case("debias, with balanced", "debias", methods=["balanced"], baseline=partial(baselines.debias, lake))
    yield case("forget, one item", "forget", ["photos/0.jpg"], confirm=True, baseline=partial(baselines.erase, theirs))
    yield case("compact", "compact", grace_minutes=0, baseline=partial(baselines.tidy, theirs))


def as_command(case: Case) -> Cost:
    line = case.job.split("_")
    for argument in case.arguments:
        line += argument if isinstance(argument, list) else [argument]
    for name, value in case.options.items():
        flag = "--" + _FLAGS.get(name, name).replace("_", "-")
        line += [flag] if value is True else [flag, *(value if isinstance(value, list) else [value])]
    return command(*line)


def as_call(case: Case) -> Cost:
    return isolated(partial(getattr(clipbias_flows, case.job), *case.arguments, **case.options), keep=False)


def _as_flow(case: Case) -> Cost | None:
    if case.job not in FLOWS:
        as_call(case)
        return None
    return isolated(partial(_run_flow, configured_api(), case.job, case.arguments, case.options))


def _run_flow(api: str, job: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: api}):
        FLOWS[job](*arguments, **options)


def _views(lake: Path) -> Iterator[tuple[object, ...]]:
    """Hashing every cell makes DuckDB read them all, without timing the copy of millions of rows into Python."""
    database = clipbias_flows.export(lake.parent / "all.duckdb", lake=lake)
    for view in view_names():
        query = f"SELECT count(*), max(hash(*COLUMNS(*))) FROM {view}"
        ours = isolated(partial(clipbias_flows.sql, query, lake=lake))
        theirs = "" if view == "embeddings" else seconds(partial(baselines.query_file, database, query))
        yield f"`{view}`", f"{ours.result[0, 0]:,}", ours.seconds, ours.gigabytes, theirs


def check_rates(lake: Path, theirs: dict[tuple[str, str], float]) -> None:
    """The baseline scores in float32, which can swap two neighbours."""
    query = "SELECT query, value, misrank_rate FROM misrank_rates WHERE method = 'none'"
    ours = clipbias_flows.sql(query, lake=lake).rows()
    worst = max(abs(rate - theirs[query, value]) for query, value, rate in ours)
    assert len(ours) == len(theirs) and worst < 1e-3, f"the misrank rates differ by up to {worst}"
