"""A user's SQL condition on items, as a mask for a search. Only the columns that it names are read."""

import json
import re
from functools import cache, lru_cache

import duckdb
import polars as pl

from clipbias.errors import ClipbiasError, first_line
from clipbias.vectors import Mask
from clipbias_storage.datasets import attribute_values, other_columns
from clipbias_storage.embeddings import ITEM_COLUMNS
from clipbias_storage.runs import finished_runs
from clipbias_storage.search import Searcher

_LIKELIHOOD = ("percentile", "log_likelihood")


def matching(searcher: Searcher, condition: str, encoder: str, fit: str | None = None) -> Mask:
    """`condition` may name the columns of `items`, the source's other columns, `percentile` and `log_likelihood`."""
    words = frozenset(re.findall(r"\w+", re.sub(r"'[^']*'", "", condition).lower()))
    return _mask(
        searcher, condition, words, _likelihood_runs(searcher, encoder, fit) if words & set(_LIKELIHOOD) else ()
    )


@lru_cache(maxsize=16)
def _mask(searcher: Searcher, condition: str, words: frozenset[str], likelihood_runs: tuple[str, ...]) -> Mask:
    columns = {name: searcher.column(name) for name in words & set(ITEM_COLUMNS) or ["in_dataset"]}
    columns |= {name: _other_column(searcher, name) for name in words & _other_names(searcher) - set(columns)}
    if likelihood_runs:
        columns |= _likelihoods(searcher, likelihood_runs).to_dict()
    with _database().cursor() as cursor:
        try:
            items = cursor.from_arrow(pl.DataFrame(columns).to_arrow(compat_level=pl.CompatLevel.newest()))
            result = items.project(f"coalesce(({condition}\n), false)::BOOLEAN AS keep").pl()
        except duckdb.Error as error:
            raise ClipbiasError(
                f"--where {condition!r} does not work: {first_line(error)} It takes the columns of `items`, "
                "the source's own, percentile and log_likelihood, with text in single quotes."
            ) from None
    return result["keep"].to_numpy()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False})


@lru_cache(maxsize=2)
def _other_names(searcher: Searcher) -> set[str]:
    return set(other_columns(searcher.column("attributes").to_frame()))


@lru_cache(maxsize=8)
def _other_column(searcher: Searcher, name: str) -> pl.Series:
    """As numbers where every value is one, so that `age > 30` works."""
    values = attribute_values(searcher.column("attributes").to_frame(), name)
    numbers = values.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == values.null_count() else values


def _likelihood_runs(searcher: Searcher, encoder: str, fit: str | None) -> tuple[str, ...]:
    """The latest run for each dataset and modality, which must not leave the fit in doubt."""
    latest: dict[tuple[str, str], tuple[str, str]] = {}
    for record in finished_runs(searcher.embeddings.lake, job="likelihood", encoder=encoder):
        used = json.loads(record["parameters"])
        if fit in (None, used["fit"]):
            _, name = latest.setdefault((record["dataset"], used["modality"]), (record["run_id"], used["fit"]))
            if name != used["fit"]:
                raise ClipbiasError(
                    f"Dataset {record['dataset']!r} has likelihoods under {name!r} and {used['fit']!r}. "
                    "Name one with --fit."
                )
    if not latest:
        raise ClipbiasError("There are no such likelihoods to filter on. Run `clipbias likelihood` first.")
    return tuple(run_id for run_id, _ in latest.values())


@lru_cache(maxsize=2)
def _likelihoods(searcher: Searcher, run_ids: tuple[str, ...]) -> pl.DataFrame:
    """A file that has changed since it was scored has none."""
    keys = ["item_id", "content_hash"]
    scored = pl.concat(
        searcher.embeddings.lake.read("likelihoods", [*keys, *_LIKELIHOOD], run_id=run) for run in run_ids
    )
    items = pl.DataFrame([searcher.column(key) for key in keys])
    return items.join(scored, on=keys, how="left", maintain_order="left").select(_LIKELIHOOD).rechunk()
