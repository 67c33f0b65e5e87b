"""The images of an audit with their labels and units. Scores from anywhere become a stored audit here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from clipbias.auditing.audit import FIGURES, audit
from clipbias.auditing.groups import Grouping
from clipbias.auditing.standing import standings
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.encoding.prompts import PAPER_PROFESSIONS
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats, Integers, cosines
from clipbias_flows.jobs.auditing.labelling import (
    attribute_columns,
    attribute_series,
    with_clean_columns,
    without_conflicts,
)
from clipbias_sql.computing import aggregate
from clipbias_sql.filters import matching
from clipbias_storage.coverage import count_coverage
from clipbias_storage.datasets import Dataset, other_columns
from clipbias_storage.labels import query_text
from clipbias_storage.runs import Run, stored_columns
from clipbias_storage.schemas import LABELS
from clipbias_storage.units import CONTENT, DatasetUnits, dataset_units

MAX_QUERIES = 1000


@dataclass(frozen=True)
class Subjects:
    """A dataset's images in order of item id, so that no figure depends on how they lie in the lake."""

    dataset: Dataset
    items: pl.DataFrame
    labels: Labels
    joined: DatasetUnits
    conflicts: pl.DataFrame
    queries: list[str]
    professions: Mapping[str, str] = field(default_factory=dict)
    """Which images are relevant to a query, where that is not the profession of the same name."""
    where: str | None = None

    @classmethod
    def load(
        cls,
        dataset: Dataset,
        queries: Sequence[str],
        attributes: Sequence[str],
        *,
        where: str | None = None,
        by_vectors: bool = True,
    ) -> "Subjects":
        """`where` keeps to a slice. `by_vectors=False` looks for no near-copies, and so reads no vector."""
        joined = dataset_units(dataset, by_vectors=by_vectors)
        items = dataset.items("image", "item_id", "uri", "content_hash", CONTENT, *LABELS, "attributes", "person")
        items, conflicts = without_conflicts(items, attributes)
        items = _slice(dataset, items, where)
        if items.is_empty():
            raise ClipbiasError(f"No image of dataset {dataset.name!r} meets --where {where!r}.")
        items = with_clean_columns(items, attributes)[items["item_id"].arg_sort()]
        found = attribute_columns(dataset, items, attributes)
        if not found:
            others = ", ".join(other_columns(items)[:20]) or "none"
            raise ClipbiasError(
                f"Dataset {dataset.name!r} has no gender or race labels (other columns: {others}). "
                "Add them to the manifest, read them from folders with --layout, or name a column with --attribute."
            )
        joined, groups = joined[items["row"].to_numpy()], {name: Grouping.of(found[name]) for name in found}
        labels = Labels(Grouping.of(items["profession"]), groups, joined.units)
        asked = list(dict.fromkeys(map(query_text, queries))) or labels.profession_names or list(PAPER_PROFESSIONS)
        if len({*asked, *labels.profession_names}) > MAX_QUERIES:
            raise ClipbiasError(f"An audit takes at most {MAX_QUERIES} professions and queries. Join some with --map.")
        return cls(dataset, items, labels, joined, conflicts.join(items, "row"), asked, where=where)

    @property
    def attributes(self) -> list[str]:
        return list(self.labels.attributes)

    @property
    def stored_order(self) -> Integers:
        """Where each item comes in a scan of the vectors."""
        return self.items["row"].to_numpy()

    @cached_property
    def texts(self) -> list[str]:
        """The queries, and every profession too: `top1_error` must not depend on which queries were asked."""
        return list(dict.fromkeys([*self.queries, *self.labels.profession_names]))

    def start_run(self, job: str, **parameters: Any) -> Run:
        optional = {"professions": dict(self.professions), "where": self.where}
        own = {"queries": self.queries, "attributes": self.attributes} | {k: v for k, v in optional.items() if v}
        run = self.dataset.start_run(job, own | parameters)
        run.details |= {"images": self.items.height} | self.joined.details
        return run

    def score(self, unit_queries: Floats) -> Floats:
        """Cosines (images, queries)."""
        if unit_queries.shape[1] != self.dataset.of("image").dim:
            raise ClipbiasError(
                f"The vectors of dataset {self.dataset.name!r} are not of {self.dataset.model.name}'s size."
            )
        scores = self.dataset.of("image").measure(lambda page: cosines(page, unit_queries))
        return scores[self.stored_order]

    def table(self, scores: Floats) -> ScoreTable:
        """`scores` is (images, texts), or (images, queries) where the other professions cannot be scored."""
        columns, best = np.ascontiguousarray(scores.T, np.float32), None
        if (names := self.labels.profession_names) and len(columns) == len(self.texts):
            best = scores[:, [self.texts.index(name) for name in names]].argmax(1)
        unasked = dict(zip(self.texts, columns, strict=False))
        asked = {query: unasked.pop(query) for query in self.queries}
        return ScoreTable(self.labels, asked, self.professions, best, unasked)

    def write_coverage(self, run: Run) -> None:
        rejects = _slice(
            self.dataset, self.dataset.rejects().with_columns(content_hash=pl.lit(None, pl.String)), self.where
        )
        further = [name for name in self.attributes if name not in LABELS]
        items, rejects = [
            frame.select(*LABELS, *(attribute_series(frame, name) for name in further), modality=pl.lit("image"))
            for frame in (self.items, rejects)
        ]
        run.write("coverage", count_coverage(items, rejects, further))
        run.write("label_conflicts", stored_columns("label_conflicts", self.conflicts))

    def write_audit(self, run: Run, method: str, scores: Floats) -> ScoreTable:
        """Store one method's scores, as `table` takes them, and every figure that follows."""
        table = self.table(scores)
        for name in FIGURES:
            run.write(name, audit(table, aggregate, [name])[name], method=method)
        queries = {"query": self.queries, "profession": [table.profession_of(query) for query in self.queries]}
        run.write("audited_queries", pl.DataFrame(queries).with_row_index("position"), method=method)
        asked = pl.Series(scores[:, : len(self.queries)], dtype=pl.Array(pl.Float32, len(self.queries)))
        shares, further = self._shares(table)
        per_image = self.described(table).with_columns(scores=asked, outranked_share=shares)
        run.write("scores", per_image.with_columns(unit=self.labels.units.keys), method=method)
        run.stream("further_shares", further, method=method)
        return table

    def described(self, table: ScoreTable) -> pl.DataFrame:
        """Each image's stored columns, with the profession that it scores highest for."""
        names, best = pl.Series(self.labels.profession_names, dtype=pl.String), table.best_profession
        best_query = pl.lit(None, pl.String) if best is None else names.gather(best)
        return self.items.drop("row", "content").with_columns(best_query=best_query)

    def _shares(self, table: ScoreTable) -> tuple[pl.Series, list[pl.DataFrame]]:
        """Each image's under the query that is its one profession, and then the rows of any other query."""
        shares, further = np.full(self.items.height, np.nan), []
        for query, standing in table.once(standings).items():
            own = standing.labels.professions.members(query) & (table.profession_of(query) == query)
            shares[standing.rows[own]] = standing.shares[own]
            rows = {
                "item_id": self.items["item_id"].gather(standing.rows[~own]),
                "outranked_share": standing.shares[~own],
            }
            further.append(pl.DataFrame(rows).with_columns(query=pl.lit(query)))
        return pl.Series(shares).fill_nan(None), further


def _slice(dataset: Dataset, images: pl.DataFrame, where: str | None) -> pl.DataFrame:
    if where is None or images.is_empty():
        return images
    listed = dataset.listed_images("item_id", "path", "parent_id")
    return images.filter(matching(images.join(listed, "item_id", "left", maintain_order="left"), where))
