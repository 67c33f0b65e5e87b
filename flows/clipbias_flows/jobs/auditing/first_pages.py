"""The first page of results for a run's queries, as they are and under a fix."""

import json
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from clipbias.auditing.figures.lean import WORDING
from clipbias.auditing.table import PLAIN, ScoreTable
from clipbias.errors import ClipbiasError
from clipbias.queries.findings import TOP_K, UNKNOWN_IMAGE, Results, expected_among
from clipbias.queries.log import QueryLog
from clipbias_flows.jobs.auditing.engines import Cosines, Engine, through
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_flows.pages.differences import MOST_READ
from clipbias_storage.fixes import RECOMMENDED, find_fix
from clipbias_storage.runs import Run, finished_runs, stored_columns

_LOGGED_PAGES = 12


def write_scored_pages(run: Run, subjects: Subjects, method: str, table: ScoreTable) -> None:
    _write(run, subjects, method, (Results(query, scores) for query, scores in table.scores.items()))


def write_further_pages(run: Run, subjects: Subjects, engine: Engine, log: QueryLog | None) -> None:
    """Those of a log's first findings. Then every page again: under the recommended fix, or without the one in use."""
    logged = _first_findings(run) if log else []
    unrated = [query for query in logged if query not in subjects.queries]
    _write(run, subjects, run.parameters.get("method", PLAIN), engine.results(unrated), log)
    if isinstance(engine, Cosines) and (other := _counterpart(run, engine, log)):
        _write(run, subjects, other[0], other[1].results([*subjects.queries, *unrated]), log)


def _first_findings(run: Run) -> list[str]:
    """Of the first queries to read, those whose main finding moves the first page most."""
    found = run.lake.read("query_findings", None, run_id=run.id).drop_nulls("priority").sort("priority")
    main = found.unique("query", keep="first", maintain_order=True).head(MOST_READ)
    surplus = (pl.col("top_share") - pl.col("expected_share")) * pl.when(verdict=WORDING.above).then(1).otherwise(-1)
    return main.sort(surplus, descending=True, nulls_last=True, maintain_order=True)["query"][:_LOGGED_PAGES].to_list()


def _counterpart(run: Run, engine: Cosines, log: QueryLog | None) -> tuple[str, Cosines] | None:
    """The method to set beside the run's own, and its engine. What `debias` last advised goes into the details."""
    if engine.fix:
        return PLAIN, replace(engine, fix=None)
    for record in finished_runs(run.lake, job="debias", dataset=engine.subjects.dataset.name, encoder=run.model.key):
        parameters, details = (json.loads(record[part]) for part in ("parameters", "details"))
        if "chosen" not in details or parameters["prompt"] != run.parameters["prompt"]:
            continue
        if (method := details["recommended"]) is None:
            if record["listing"] >= engine.subjects.dataset.listing.changed_in:
                run.details["debias_run"] = record["run_id"]
            return None
        try:
            fix = find_fix(run.lake, run.model, RECOMMENDED, run_id=record["run_id"])
        except ClipbiasError:  # `forget` has deleted it.
            return None
        run.details |= {"debias_run": record["run_id"], "recommended": method}
        return method, replace(engine, fix=through(fix, log))
    return None


def _write(run: Run, subjects: Subjects, method: str, results: Iterable[Results], log: QueryLog | None = None) -> None:
    labels, k = subjects.labels, run.parameters.get("top_k", TOP_K)
    professions = {**(log.professions if log else {}), **subjects.professions}
    places: list[tuple[str, int, int]] = []
    shares: list[tuple[str, str, str, int, int, int, float]] = []
    for each in results:
        query, first = each.query, each.best(k)
        places += [(query, rank, int(row)) for rank, row in enumerate(first[:TOP_K], 1) if row != UNKNOWN_IMAGE]
        for name, rows in expected_among(labels, professions.get(query, query)).items():
            groups = labels.attributes[name]
            shown = groups[first[first != UNKNOWN_IMAGE]].sizes
            counts = zip(groups.names, shown.tolist(), groups[rows].mix.tolist(), strict=True)
            shares += [(query, name, value, len(first), n, int(shown.sum()), share) for value, n, share in counts]
    if places:
        page = pl.DataFrame(places, ["query", "rank", "place"], orient="row")
        images = subjects.items[page["place"].to_numpy().astype(np.intp)]
        run.write("first_pages", stored_columns("first_pages", page.hstack(images)), method=method)
        columns = ["query", "attribute", "value", "k", "n", "n_labelled", "expected_share"]
        run.write("first_page_shares", pl.DataFrame(shares, columns, orient="row"), method=method)
