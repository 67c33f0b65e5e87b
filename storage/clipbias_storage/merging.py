"""The labels of an item that several rows, or a sheet of further labels, describe."""

import json
from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_storage.cleaning import CLEANED, DISPUTED, OWN_COLUMNS, joined
from clipbias_storage.labels import all_single_spaced, label, spelling

Values = dict[tuple[bool, str], str]
"""An item's cells that have a value, by whether each is one of the `attributes`, and by its name."""

_AS_JSON = json.JSONEncoder(ensure_ascii=False, sort_keys=True).encode


def merge_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """The first row of each `item_id`, with each row's professions and people, and whatever else they agree on."""
    versions = rows.select("item_id", *OWN_COLUMNS, name=pl.coalesce("path", "caption")).unique(maintain_order=True)
    differing = versions.filter(pl.col("item_id").is_duplicated())
    merged = merged_by(zip(differing["item_id"], differing["name"], values_of(differing), strict=True))
    return _with_values(rows.unique("item_id", keep="first", maintain_order=True), merged)


def fill_in(items: pl.DataFrame, further: Mapping[str, Values]) -> pl.DataFrame:
    """`further` has values by single-spaced path. An item takes those that it has no label for."""
    paths = pl.Series(list(further), dtype=pl.String).implode()
    named = items.with_columns(path=all_single_spaced(items["path"])).filter(pl.col("path").is_in(paths))
    filled = {}
    for item, path, values in zip(named["item_id"], named["path"], values_of(named), strict=True):
        own = {key: value for key, value in values.items() if value and (key[1] in CLEANED or label(value))}
        filled[item] = values | further[path] | own
    return _with_values(items, filled)


def values_of(rows: pl.DataFrame) -> Iterator[Values]:
    for row in rows.select(OWN_COLUMNS).iter_rows(named=True):
        others = {(True, name): value for name, value in json.loads(row.pop("attributes") or "{}").items()}
        yield others | {(False, name): value for name, value in row.items() if value is not None}


def merged_by(rows: Iterable[tuple[str, str, Values]]) -> dict[str, Values]:
    """From each row's key, the name that a message gives it, and its values."""
    merged: dict[str, Values] = {}
    for item, shown, values in rows:
        known = merged.setdefault(item, {})
        for key, value in values.items():
            earlier, name = known.setdefault(key, value), key[1]
            if earlier in (DISPUTED, value):
                continue
            if name == "parent":
                raise ClipbiasError(
                    f"{shown} is listed twice, with {name} {earlier!r} and {value!r}. Keep one of them."
                )
            if value and name in ("profession", "person"):
                known[key] = joined([earlier, value])
            elif value == DISPUTED or spelling(earlier) != spelling(value):
                known[key] = DISPUTED
    return merged


def _with_values(items: pl.DataFrame, by_item: Mapping[str, Values]) -> pl.DataFrame:
    def cells(values: Values) -> list[str | None]:
        others = {name: value for (is_other, name), value in values.items() if is_other and value}
        values = values | {(False, "attributes"): _AS_JSON(others)} if others else values
        return [values.get((False, name)) for name in OWN_COLUMNS]

    rows = [(item, *cells(values)) for item, values in by_item.items()]
    new = pl.DataFrame(rows, dict.fromkeys(("item_id", *OWN_COLUMNS), pl.String), orient="row")
    return items.update(new, on="item_id", include_nulls=True) if rows else items
