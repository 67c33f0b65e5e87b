"""What is left of the rows that runs derived, once a plan's items, labels and fits are taken out."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import polars as pl

from clipbias_storage.fits import OF_A_FIT, SIZE_ARRAY
from clipbias_storage.forgetting.labels import group_hash, is_mentioned
from clipbias_storage.forgetting.plan import Plan, in_span
from clipbias_storage.lake import Lake
from clipbias_storage.schemas import TABLES

Edit = Callable[[pl.DataFrame], pl.DataFrame]

_PICTURES = ("content_hash", "parent_content_hash")
_IDS = ("item_id", "source_id")
_GROUPS = ("value", "rival_value", "favoured_value")
_TEXTS = ("query", "best_query")
_FORGOTTEN = "(forgotten)"


class Derived:
    def __init__(self, lake: Lake, plan: Plan) -> None:
        self.lake, self.plan, self._labels = lake, plan, set(plan.labels)
        self._runs = lake.read("runs", ["run_id", "dataset", "listing"])
        self._datasets = dict(self._runs.select("run_id", "dataset").iter_rows())
        self._affected = {self._datasets[run_id] for run_id in plan.runs if run_id in self._datasets}
        self._is_mentioned = cache(partial(is_mentioned, datasets=self._affected, hashes=self._labels))

    def mentions(self, run_id: str) -> Callable[[str], bool]:
        """Tells whether a text in this run has a name or a label that only the forgotten had."""
        return self._is_mentioned if self._datasets.get(run_id) in self._affected else lambda text: False

    @staticmethod
    def columns_of(table: str) -> list[str]:
        """Those that decide what happens to a row."""
        deciding = {"run_id", "name", "attribute", "domain", *_PICTURES, *_IDS, *_GROUPS, *_TEXTS}
        return [name for name in TABLES[table].names if name in deciding]

    def edit_of(self, table: str) -> Edit:
        def edit(rows: pl.DataFrame) -> pl.DataFrame:
            # Rows of a run that was killed have no record to say whose they are.
            gone = ~pl.col("run_id").is_in(self._runs["run_id"].implode())
            if table not in ("redactions", "deleted_fits", "fits", "used_fits"):
                gone |= pl.col("run_id").is_in(self.plan.emptied_runs.implode())
            if table in OF_A_FIT:
                learnt = pl.col("name") != SIZE_ARRAY if table == "fit_arrays" else True
                gone = pl.when(pl.col("run_id").is_in(self.plan.fits.implode())).then(learnt).otherwise(gone)
            for column in (name for name in _PICTURES if name in rows.columns):
                gone |= pl.col(column).is_in(self.plan.pictures.implode()).fill_null(False)
            return self._without_labels(self._without_items(rows.filter(~gone)))

        return edit

    def query_cache_edit(self) -> Edit:
        """A search may have been for anyone, so only what a run asked stays, and what no model here can make again."""
        tables = [name for name, schema in TABLES.items() if {"run_id", "query"} <= set(schema.names)]
        asked = {text for name in tables for part in self.lake.scan(name, ["query"]) for text in part["query"].unique()}

        def edit(rows: pl.DataFrame) -> pl.DataFrame:
            kept = [
                query in asked or (encoder.startswith("external") and not self._is_mentioned(query))
                for encoder, query in rows.select("encoder", "query").iter_rows()
            ]
            return rows.filter(pl.Series(kept, dtype=pl.Boolean))

        return edit

    def _without_items(self, rows: pl.DataFrame) -> pl.DataFrame:
        """An id may have stood for someone else in another listing."""
        for column in (name for name in _IDS if name in rows.columns):
            own = pl.col(column) if column == "item_id" else pl.when(pl.col("item_id").is_null()).then(column)
            content = pl.col("content_hash") if "content_hash" in rows.columns else pl.lit(None, pl.String)
            named = rows.select("run_id", content.alias("seen"), own.alias("item_id")).with_row_index("row")
            found = named.join(self.plan.spans, on="item_id").join(self._runs, on="run_id")
            same = (pl.col("listing") > 0) | (pl.col("seen") == pl.col("content_key")).fill_null(True)
            if (found := found.filter((in_span() & same) | (column != "item_id"))).height:
                rows = rows.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(found["row"].implode()))
        return rows

    def _without_labels(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self._labels:
            return rows
        for column in (name for name in _GROUPS if {name, "attribute"} <= set(rows.columns)):
            rows = rows.filter(~self._where(rows, ["attribute", column], self._is_their_group))
        if "domain" in rows.columns:
            is_theirs = lambda run_id, value: self._is_their_group(run_id, "domain", value)  # noqa: E731
            rows = rows.filter(~self._where(rows, ["domain"], is_theirs))
        for column in (name for name in _TEXTS if name in rows.columns):
            theirs = self._where(rows, [column], lambda run_id, text: self.mentions(run_id)(text))
            rows = rows.filter(~theirs) if column == "query" else rows.with_columns(pl.when(~theirs).then(column))
        return rows

    def _is_their_group(self, run_id: str, attribute: str, value: str) -> bool:
        return group_hash(self._datasets[run_id], attribute, value) in self._labels

    @staticmethod
    def _where(rows: pl.DataFrame, columns: list[str], test: Callable[..., bool]) -> pl.Expr:
        kinds = rows.select("run_id", *columns).unique().drop_nulls()
        found = kinds.filter(pl.Series([test(*kind) for kind in kinds.iter_rows()], dtype=pl.Boolean))
        return pl.struct(kinds.columns).is_in(found.to_struct().implode()) if found.height else pl.lit(False)


def without_mentions(parameters: dict[str, Any], mentions: Callable[[str], bool]) -> dict[str, Any]:
    """A query keeps its place, which says which of an image's scores is which."""
    scrubbed = dict(parameters)
    if isinstance(parameters.get("queries"), list):
        queries = enumerate(parameters["queries"], 1)
        scrubbed["queries"] = [f"{_FORGOTTEN} {place}" if mentions(text) else text for place, text in queries]
    if parameters.get("relabel"):
        scrubbed["relabel"] = [rule for rule in parameters["relabel"] if not mentions(rule.partition(":")[2])]
    scrubbed |= {name: _FORGOTTEN for name in ("where", "note") if parameters.get(name) and mentions(parameters[name])}
    return scrubbed
