"""The per-image rows that SQL makes its figures of. They are those of the macro `ranked_images`, sorted faster."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from clipbias.auditing.groups import Grouping
from clipbias.auditing.standing import Standing, standings
from clipbias.auditing.table import EVERYONE, ScoreTable
from clipbias.cores import on_all_cores

Aggregate = Callable[[str, pl.DataFrame], pl.DataFrame]
"""Runs SQL on a frame that it calls `images`, as `clipbias_sql.computing.aggregate` does."""

_IMAGES_AT_ONCE = 100_000


def aggregated(table: ScoreTable, aggregate: Aggregate, sql: str, *, everyone: bool = True) -> Iterator[dict[str, Any]]:
    """The rows of `sql`, which has one for each `ranking` and `value`, in order of query, attribute and value.

    A ranking is one attribute under one query. `everyone` puts all of a query's images first, as one group.
    """
    found = table.once(standings)

    def of_queries(queries: list[str]) -> list[dict[str, Any]]:
        rankings = [(query, *each) for query in queries for each in _groupings(found[query], everyone)]
        if not rankings:
            return []
        parts = [_ranked(place, found[query], groups) for place, (query, _, groups) in enumerate(rankings)]
        images = pl.DataFrame({name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])})
        rows = aggregate(sql, images).sort("ranking", "value").to_dicts()
        for row in rows:
            query, attribute, groups = rankings[row.pop("ranking")]
            row |= {"query": query, "attribute": attribute, "value": groups.names[row["value"]]}
        return rows

    batch_of = dict(zip(found, np.cumsum([len(own.rows) for own in found.values()]) // _IMAGES_AT_ONCE, strict=True))
    for rows in on_all_cores(of_queries, (list(queries) for _, queries in groupby(found, batch_of.get))):
        yield from rows


def _groupings(standing: Standing, everyone: bool) -> Iterator[tuple[str, Grouping]]:
    if everyone:
        yield EVERYONE, Grouping([EVERYONE], np.zeros(len(standing.rows), np.int32))
    yield from standing.labels.attributes.items()


def _ranked(ranking: int, standing: Standing, groups: Grouping) -> dict[str, np.ndarray]:
    rows = np.flatnonzero(groups.labelled)
    codes, shares, sizes, rivals = groups.codes[rows], standing.shares[rows], groups.sizes, standing.rivals
    before, place = np.arange(len(rows)), np.empty(len(rows), np.int32)
    by_group = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    place[by_group] = before + 1 - np.repeat(sizes.cumsum() - sizes, sizes)
    same: dict[str, Any] = {
        "ranking": np.int32(ranking),
        "n_rivals": np.int32(rivals.n),
        "n_rival_units": np.int32(rivals.units),
        "effective_rivals": np.float64(rivals.effective),
    }
    return {name: np.broadcast_to(number, len(rows)) for name, number in same.items()} | {
        "value": codes,
        "unit": standing.labels.units[rows].keys.astype(np.int32),
        "score": standing.scores[rows],
        "place": place,
        "rivals_below": standing.rivals_below[rows],
        "rivals_up_to": standing.rivals_up_to[rows],
        "outranked_share": shares,
        "lesser_shares": shares * before + shares[::-1].cumsum()[::-1],
    }
