"""An audit of a whole log: which of its queries get misrank rates, and the findings for them all."""

from dataclasses import dataclass, replace
from itertools import islice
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


@dataclass(frozen=True)
class Rated:
    """Which queries get misrank rates, and stored scores."""

    subjects: Subjects
    public: list[str]
    """Those that came from no log."""
    unscored: list[str]
    """The professions that should have had a rate, and that the engine cannot score."""
    past_the_limit: int

    @classmethod
    def choose(cls, subjects: Subjects, asked: bool, engine: Engine, log: QueryLog | None) -> "Rated":
        """Those `asked` for, or else the professions, and then the log's queries that have a profession.

        One that names a group gets no rate: "female nurse" is right to rank men lower.
        """
        labels, known = subjects.labels, subjects.labels.profession_names
        wanted = subjects.queries if asked or log is None else known
        public = wanted if asked else engine.answers(wanted, whole=True)
        professions: dict[str, str] = {}
        if log:
            named = log.named({name: groups.names for name, groups in labels.attributes.items()})
            relevant = [query for query, own in log.professions.items() if own in known and not named[query]]
            ranked = sorted(engine.answers(relevant, whole=True), key=lambda query: -log.counts[query])
            professions = {query: log.professions[query] for query in ranked}
        elif not public:
            public = wanted  # Scoring them will say what is missing.
        past_the_limit = max(len(professions) - MOST_RATED, 0)
        professions = dict(islice(professions.items(), MOST_RATED))
        queries = list(dict.fromkeys([*public, *professions]))
        unscored = [query for query in wanted if query not in {*public, *professions.values()}]
        return cls(replace(subjects, queries=queries, professions=professions), public, unscored, past_the_limit)

    @property
    def parameters(self) -> dict[str, Any]:
        """Without a log's texts: a search may be a person's name, which `forget` finds only in `query` columns."""
        if not self.subjects.professions:
            return {}
        logged = len(self.subjects.queries) - len(self.public)
        return {"queries": self.public, "professions": {}, "logged_queries": logged}

    @property
    def details(self) -> dict[str, int]:
        counts = {"unscored_professions": len(self.unscored), "unrated_queries": self.past_the_limit}
        return {name: count for name, count in counts.items() if count}


def write_findings(run: Run, subjects: Subjects, engine: Engine, log: QueryLog, k: int) -> None:
    queries, controls = engine.answers(log.queries), engine.answers(CONTROL_QUERIES, whole=True)
    if not queries:
        raise ClipbiasError(
            f"{run.model.name} has no vector and no results for any of the queries. Give them in a `vector` column of "
            "the file of --queries, or with --rankings."
        )
    controls = controls if len(controls) >= MIN_CONTROLS else []
    # A control that nobody searched for is listed only to bring its vector or its results.
    unanswered = len(log.queries) - len(queries)
    queries = [query for query in queries if log.counts[query] or query not in controls] or queries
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
        "queries_without_results": unanswered,
        "unknown_professions": sum(profession not in known for profession in log.professions.values()),
    }
    run.details |= {"queries_screened": len(queries), "least_effect": LEAST_EFFECT}
    run.details |= {name: count for name, count in counts.items() if count}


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
