"""A user's SQL condition on items. Only the columns that it names are read."""

import json
from collections.abc import Callable

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias.vectors import Mask
from clipbias_sql.conditions import evaluate
from clipbias_storage.datasets import ITEM_COLUMNS, attribute_cells
from clipbias_storage.embeddings import KEY, VECTOR_COLUMNS, Embeddings
from clipbias_storage.lake import Lake
from clipbias_storage.runs import finished_runs
from clipbias_storage.search import Searcher

_LIKELIHOOD = ("percentile", "log_likelihood")


def matching(items: pl.DataFrame, condition: str) -> Mask:
    """`condition` may name the frame's columns, and the source's own, which are in `attributes`."""
    return _verdicts(condition, lambda name: items.get_column(name, default=None)).fill_null(False).to_numpy()


def verdicts_on_rows(lake: Lake, rows: pl.DataFrame, condition: str) -> pl.Series:
    """For rows of the `items` table, past ones too. One without a value that the condition needs gets null."""

    def column(name: str) -> pl.Series | None:
        if name in VECTOR_COLUMNS:
            stored = [table.describe([KEY, name]) for table in Embeddings.of_every_encoder(lake)]
            return _looked_up(rows, pl.concat(stored), [KEY], name) if stored else None
        if name in _LIKELIHOOD:
            scored = _likelihoods(lake, _likelihood_runs(lake, None))
            hashes = [table.describe([KEY, "content_hash"]) for table in Embeddings.of_every_encoder(lake)]
            return _looked_up(rows, scored.join(pl.concat(hashes), on="content_hash"), ["item_id", KEY], name)
        return rows[name] if name in ITEM_COLUMNS else None

    return _verdicts(condition, column)


def matching_in(searcher: Searcher, condition: str, fit: str | None = None) -> Mask:
    """For a search, where it may also name `percentile` and `log_likelihood`."""
    lake, encoder = searcher.lake, searcher.encoder

    def column(name: str) -> pl.Series | None:
        if name in _LIKELIHOOD:  # A file that has changed since it was scored has none.
            items = searcher.columns("item_id", "content_hash")
            scored = _likelihoods(lake, _likelihood_runs(lake, fit, encoder=encoder))
            return _looked_up(items, scored, items.columns, name)
        if name == "model":
            runs = finished_runs(lake, job="embed", encoder=encoder)[::-1]
            return searcher.column("dataset").replace({run["dataset"]: run["model"] for run in runs})
        return searcher.column(name) if name in (*ITEM_COLUMNS, *VECTOR_COLUMNS) else None

    return _verdicts(condition, column).fill_null(False).to_numpy()


def _verdicts(condition: str, own_column: Callable[[str], pl.Series | None]) -> pl.Series:
    def column(name: str) -> pl.Series | None:
        if (found := own_column(name)) is not None or (attributes := own_column("attributes")) is None:
            return found
        cells = attribute_cells(attributes, name)
        return cells if cells.count() else None

    return evaluate(condition, column)


def _looked_up(rows: pl.DataFrame, values: pl.DataFrame, keys: list[str], name: str) -> pl.Series:
    return rows.select(keys).join(values.unique(keys), on=keys, how="left", maintain_order="left")[name]


def _likelihood_runs(lake: Lake, fit: str | None, **equal: str) -> tuple[str, ...]:
    """The latest run for each dataset and modality, which must not leave the fit in doubt."""
    latest: dict[tuple[str, str], tuple[str, str]] = {}
    for record in finished_runs(lake, job="likelihood", **equal):
        used = json.loads(record["parameters"])
        if fit in (None, used["fit"]):
            _, name = latest.setdefault((record["dataset"], used["modality"]), (record["run_id"], used["fit"]))
            if name != used["fit"]:
                raise ClipbiasError(
                    f"Dataset {record['dataset']!r} has likelihoods under {name!r} and {used['fit']!r}. "
                    "In a search, name one with --fit."
                )
    if not latest:
        raise ClipbiasError("There are no such likelihoods to filter on. Run `clipbias likelihood` first.")
    return tuple(run_id for run_id, _ in latest.values())


def _likelihoods(lake: Lake, run_ids: tuple[str, ...]) -> pl.DataFrame:
    columns = ["item_id", "content_hash", *_LIKELIHOOD]
    return pl.concat(lake.read("likelihoods", columns, run_id=run) for run in run_ids)
