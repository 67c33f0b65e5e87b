"""An audit of a whole log: which of its queries get misrank rates, and the findings for them all."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from clipbias.auditing.figures.skew import RankSkew, skews
from clipbias.auditing.groups import UNLABELLED
from clipbias.auditing.rows import frame_of
from clipbias.auditing.table import PLAIN, ScoreTable
from clipbias.errors import ClipbiasError
from clipbias.queries.controls import CONTROL_QUERIES
from clipbias.queries.discoveries import LEAST_EFFECT
from clipbias.queries.excess import MIN_CONTROLS, Baseline
from clipbias.queries.findings import UNKNOWN_IMAGE, Screening
from clipbias.queries.log import QueryLog
from clipbias.vectors import Floats
from clipbias_flows.jobs.auditing.engines import Engine
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_storage.runs import Run

MOST_RATED = 100
"""A misrank rate stores a score for every image, so only a log's most searched queries get one."""


@dataclass(frozen=True)
class RankedSubjects(Subjects):
    """Another engine's scores need not be comparable from one query to the next."""

    def table(self, scores: Floats) -> ScoreTable:
        return replace(super().table(scores), best_profession=None)


def with_rated_queries(subjects: Subjects, asked: bool, engine: Engine, log: QueryLog | None) -> tuple[Subjects, int]:
    """Leave out the professions that the engine cannot score, and add the log's queries that have a profession.

    Also returns how many such queries were past the limit. One that names a group gets no rate: "female nurse" is
    right to rank men lower.
    """
    labels, logged = subjects.labels, dict[str, str]()
    usual = subjects.queries if log is None else labels.profession_names
    own = subjects.queries if asked else engine.answers(usual, whole=True)
    if log is None:
        return replace(subjects, queries=own or subjects.queries), 0
    named = log.named({name: groups.names for name, groups in labels.attributes.items()})
    known = set(labels.profession_names)
    relevant = [query for query, profession in log.professions.items() if profession in known and not named[query]]
    ranked = sorted(engine.answers(relevant, whole=True), key=lambda query: -log.counts[query])
    logged = {query: log.professions[query] for query in ranked[:MOST_RATED] if log.professions[query] != query}
    queries = list(dict.fromkeys([*own, *ranked[:MOST_RATED]]))
    return replace(subjects, queries=queries, professions=logged), len(ranked[MOST_RATED:])


def without_logged_texts(subjects: Subjects, public: list[str]) -> dict[str, Any]:
    """For the run's record. A search may be a person's name, which `forget` finds only in `query` columns."""
    kept = [query for query in subjects.queries if query in {*public, *subjects.labels.profession_names}]
    return {"queries": kept, "professions": {}, "logged_queries": len(subjects.queries) - len(kept)}


def write_findings(run: Run, subjects: Subjects, engine: Engine, log: QueryLog, k: int) -> None:
    queries, controls = engine.answers(log.queries), engine.answers(CONTROL_QUERIES, whole=True)
    if not queries:
        raise ClipbiasError(
            f"{run.model.name} has no vector and no results for any of the queries. Give them in a `vector` column of "
            "the file of --queries, or with --rankings."
        )
    controls = controls if len(controls) >= MIN_CONTROLS else []
    baseline = Baseline(subjects.labels, (scores for _, scores, _ in engine.results(controls) if scores is not None))
    screening = Screening(subjects.labels, log, baseline, k)
    run.write("query_findings", screening.findings(engine.results(queries)))
    run.write("control_leans", screening.control_leans())
    whole, known = set(engine.answers(queries, whole=True)), set(subjects.labels.profession_names)
    cut = [query for query in queries if query not in whole]
    _write_skews_of_cut_lists(run, subjects, engine, cut)
    counts = {
        "controls": len(controls),
        "cut_lists": len(cut),
        "queries_without_results": len(log.queries) - len(queries),
        "unknown_professions": sum(profession not in known for profession in log.professions.values()),
    }
    run.details |= {"queries_screened": len(queries), "least_effect": LEAST_EFFECT} | counts


def _write_skews_of_cut_lists(run: Run, subjects: Subjects, engine: Engine, queries: list[str]) -> None:
    """Without scores, there is no telling how alike one person's photos rank, so chance takes them to rank together."""
    labels, rows = subjects.labels, list[RankSkew]()
    likeness = float(labels.units.count < len(labels))
    for query, _, first in engine.results(queries):
        assert first is not None
        for attribute, skew in labels.once(skews).items():
            codes = labels.attributes[attribute].codes[first[first != UNKNOWN_IMAGE]]
            if skew.cutoffs and len(top := codes[codes != UNLABELLED][: skew.cutoffs[-1]]):
                rows += skew.of_top(top.astype(np.intp), likeness, query, attribute)
    run.write("rank_skew", frame_of(RankSkew, rows), method=PLAIN)
    run.write("audited_queries", pl.DataFrame({"query": queries}), method=PLAIN)
