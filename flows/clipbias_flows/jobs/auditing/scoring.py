"""The images of an audit with their labels, and the figures that one scoring of them gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from clipbias.auditing.audit import EVERYONE, Auditor, Labels
from clipbias.auditing.groups import Grouping
from clipbias.encoding.prompts import PAPER_PROFESSIONS
from clipbias.errors import ClipbiasError, UsageError
from clipbias.vectors import Floats, Integers, cosines
from clipbias_storage.coverage import count_coverage
from clipbias_storage.datasets import Dataset, attribute_values, other_columns
from clipbias_storage.items import check_spellings
from clipbias_storage.labels import column_name, query_text
from clipbias_storage.runs import Run
from clipbias_storage.schemas import LABELS

INTERSECTION = "gender_race"
MAX_GROUPS = 100
MAX_QUERIES = 1000


@dataclass(frozen=True)
class Subjects:
    """A dataset's images in order of item id, so that no figure depends on how they lie in the lake."""

    dataset: Dataset
    items: pl.DataFrame
    stored_order: Integers
    """Where each item comes in a scan of the vectors."""
    attributes: dict[str, pl.Series]
    queries: list[str]

    @classmethod
    def load(cls, dataset: Dataset, queries: Sequence[str], attributes: Sequence[str]) -> "Subjects":
        items = dataset.items("image", "item_id", "uri", "content_hash", *LABELS, "attributes")
        order = items["item_id"].arg_sort()
        items = items[order]
        found = attribute_columns(dataset, items, attributes)
        if not found:
            others = ", ".join(other_columns(items)[:20]) or "none"
            raise ClipbiasError(
                f"Dataset {dataset.name!r} has no gender or race labels (other columns: {others}). "
                "Add them to the manifest, read them from folders with --layout, or name a column with --attribute."
            )
        professions = items["profession"].drop_nulls().unique().sort().to_list()
        asked = list(dict.fromkeys(map(query_text, queries))) or professions or list(PAPER_PROFESSIONS)
        if len({*asked, *professions}) > MAX_QUERIES:
            raise ClipbiasError(f"An audit takes at most {MAX_QUERIES} professions and queries. Join some with --map.")
        return cls(dataset, items, order.to_numpy(), found, asked)

    @cached_property
    def labels(self) -> Labels:
        groupings = {name: Grouping.of(values) for name, values in self.attributes.items()}
        return Labels(Grouping.of(self.items["profession"]), groupings)

    @cached_property
    def texts(self) -> list[str]:
        """The queries, and every profession too: `top1_error` must not depend on which queries were asked."""
        return list(dict.fromkeys([*self.queries, *self.labels.professions.names]))

    @cached_property
    def _auditor(self) -> Auditor:
        return Auditor(self.labels)

    def start_run(self, job: str, **parameters: Any) -> Run:
        return self.dataset.start_run(job, {"queries": self.queries, "attributes": list(self.attributes), **parameters})

    def score(self, unit_queries: Floats) -> Floats:
        """Cosines (images, queries)."""
        if unit_queries.shape[1] != self.dataset.of("image").dim:
            raise ClipbiasError(
                f"The vectors of dataset {self.dataset.name!r} are not of {self.dataset.model.name}'s size."
            )
        scores = self.dataset.of("image").measure(lambda page: cosines(page, unit_queries))
        return scores[self.stored_order]

    def write_coverage(self, run: Run) -> None:
        rejects = self.dataset.rejects().filter(modality="image")
        further = [name for name in self.attributes if name not in LABELS]
        items, rejects = [
            frame.select(*LABELS, *(attribute_series(frame, name) for name in further), modality=pl.lit("image"))
            for frame in (self.items, rejects)
        ]
        run.write("coverage", count_coverage(items, rejects, further))

    def write_audit(self, run: Run, method: str, scores: Floats) -> pl.DataFrame:
        """Store one method's scores (images, texts) and every figure that follows. Returns the rows of the images."""
        names = self.labels.professions.names
        best = np.zeros(len(scores), np.int32)
        if names:
            best = scores[:, [self.texts.index(name) for name in names]].argmax(1)
        asked = np.ascontiguousarray(scores[:, : len(self.queries)])
        findings = self._auditor.audit(dict(zip(self.queries, asked.T, strict=True)), best)
        per_image = self.items.drop("row").with_columns(
            scores=pl.Series(asked, dtype=pl.Array(pl.Float32, asked.shape[1])),
            outranked_share=pl.Series(findings.shares).fill_nan(None),
            best_query=pl.Series(names or [None], dtype=pl.String).gather(best),
        )
        curves = [row | {"fpr": row["fpr"].tolist(), "tpr": row["tpr"].tolist()} for row in findings.curves]
        tables: dict[str, Any] = {
            "scores": per_image,
            "audited_queries": [{"query": query, "position": index} for index, query in enumerate(self.queries)],
            "misrank_rates": findings.rates,
            "misrank_gaps": findings.gaps,
            "misrank_rivals": findings.rivals,
            "roc_curves": curves,
            "query_lean": findings.leans,
            "rank_skew": findings.skews,
        }
        for table, rows in tables.items():
            run.write(table, rows, method=method)
        return per_image


def attribute_series(items: pl.DataFrame, name: str) -> pl.Series:
    if name == INTERSECTION:
        return (items["gender"] + " / " + items["race"]).alias(name)
    return items[name] if name in LABELS else attribute_values(items, name)


def attribute_columns(dataset: Dataset, items: pl.DataFrame, further: Sequence[str]) -> dict[str, pl.Series]:
    """Gender, race and their intersection where there are such labels, and each further attribute."""
    found, asked = {}, [column_name(name) for name in further]
    for name in dict.fromkeys(["gender", "race", INTERSECTION, *asked]):
        if name in ("profession", "modality", EVERYONE):
            raise UsageError(f"{name!r} cannot be an attribute. Name a column that divides each profession's images.")
        values = attribute_series(items, name)
        groups = values.drop_nulls().unique()
        if groups.is_empty() and name in asked:
            known = ", ".join([*(n for n in LABELS[1:] if items[n].count()), *other_columns(items)][:20])
            raise ClipbiasError(f"No image has a value for {name!r} (columns with values: {known or 'none'}).")
        if len(groups) > MAX_GROUPS and name != INTERSECTION:
            raise ClipbiasError(
                f"{name!r} has {len(groups):,} values, and an attribute takes {MAX_GROUPS}. Bin them first."
            )
        if name in asked and name not in LABELS:
            check_spellings(name, values, kept=dataset.relabels.get(name, ()))
        if len(groups):
            found[name] = values
    return found
