"""Items together with their vectors under one encoder."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from clipbias.cores import on_all_cores
from clipbias.errors import ClipbiasError
from clipbias.memory import release_freed_memory, reuse_freed_pages
from clipbias.vectors import Floats, Integers
from clipbias_storage.embeddings import KEY, PAGE_ROWS, VECTOR_COLUMNS, Embeddings
from clipbias_storage.listings import Listing, present_listings
from clipbias_storage.precomputed import UNIT_LENGTH
from clipbias_storage.schemas.items import ITEMS
from clipbias_storage.tables import POSITION, SLICE_ROWS, Tables, rows_at, scan_frames, where


class EmbeddedItems:
    """The items whose columns have the given values, frozen. A `row` is a place in their order, counted from 0.

    They are those of `listing`, or else of every dataset that has been embedded with the encoder.
    """

    def __init__(self, lake: Tables, encoder: str, listing: Listing | None = None, **equal: str) -> None:
        self._listings = [listing] if listing else _embedded_with(lake, encoder)
        self._items, self.embeddings = lake.table("items"), Embeddings(lake, encoder)
        listed = " OR ".join(f"({listing.condition})" for listing in self._listings) or "false"
        condition = " AND ".join(filter(None, [f"({listed})", where(**equal)]))
        items = _keys(scan_frames(self._items, ITEMS, [KEY, POSITION], condition), "item")
        joined = items.join(_keys(self.embeddings.scan([KEY, POSITION]), "vector"), on=KEY, how="left")
        self._lacking = joined.filter(pl.col("vector").is_null())["item"].sort().to_numpy()
        # In the order of their vectors, which are by far the most to read.
        joined = joined.drop_nulls("vector").sort("vector", "item")
        self._item_positions, self.vector_positions = joined["item"].to_numpy(), joined["vector"].to_numpy()

    def __len__(self) -> int:
        return len(self._item_positions)

    @property
    def dim(self) -> int | None:
        return self.embeddings.dim

    def describe(self, *columns: str | pl.Expr) -> pl.DataFrame:
        """Expressions are computed on the way, so that long strings are never all in memory."""
        expressions = [pl.col(column) if isinstance(column, str) else column for column in columns]
        needed = sorted({name for expression in expressions for name in expression.meta.root_names()})
        return pl.concat(part.select(expressions) for part in self.scan(needed))

    def scan(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """One slice of the rows or more."""
        starts = range(0, max(len(self), 1), SLICE_ROWS)
        return on_all_cores(lambda start: self.rows_at(slice(start, start + SLICE_ROWS), columns), starts)

    def rows_at(self, rows: Integers | pl.Series | slice, columns: Sequence[str]) -> pl.DataFrame:
        chosen = rows.to_numpy() if isinstance(rows, pl.Series) else rows
        parts = []
        if own := [name for name in columns if name not in VECTOR_COLUMNS]:
            parts.append(self._items_at(self._item_positions[chosen], own))
        if of_vectors := [name for name in columns if name in VECTOR_COLUMNS]:
            parts.append(pl.DataFrame(self.embeddings.rows_at(self.vector_positions[chosen], of_vectors)))
        return pl.DataFrame([column for part in parts for column in part]).select(columns)

    def lacking_vectors(self, columns: Sequence[str]) -> pl.DataFrame:
        """The items that were passed over: rejects, and any that this encoder has yet to meet."""
        return self._items_at(self._lacking, columns)

    def vectors(self, rows: Integers | pl.Series | slice) -> Floats:
        return self.embeddings.take(self.vector_positions[rows.to_numpy() if isinstance(rows, pl.Series) else rows])

    def pages(self) -> Iterator[tuple[slice, Floats]]:
        """Stream the raw vectors in bounded memory, each page with its rows."""
        yield from on_all_cores(lambda rows: (rows, self.vectors(rows)), self._pages())
        release_freed_memory()

    def measure(self, work: Callable[[Floats], Floats]) -> Floats:
        """Apply `work` to every page of vectors, and join the results."""
        results = np.concatenate(list(on_all_cores(lambda rows: work(self.vectors(rows)), self._pages())))
        release_freed_memory()
        return results

    def require_raw(self) -> None:
        if any(UNIT_LENGTH in part["precision"] for part in self.scan(["precision"])):
            raise ClipbiasError(
                f"Dataset {self._listings[0].dataset!r} has precomputed vectors of unit length, and a likelihood "
                "depends on the raw length. Embed its images, or bring vectors that were not normalised."
            )

    def _pages(self) -> Iterator[slice]:
        reuse_freed_pages()
        return (slice(start, min(start + PAGE_ROWS, len(self))) for start in range(0, len(self), PAGE_ROWS))

    def _items_at(self, positions: Integers, columns: Sequence[str]) -> pl.DataFrame:
        if self._items is None:
            return pl.DataFrame(ITEMS.empty_table().select(columns))
        return pl.DataFrame(rows_at(self._items, positions, columns))


def _embedded_with(lake: Tables, encoder: str) -> list[Listing]:
    datasets = set(lake.read("runs", ["dataset"], job="embed", status="finished", encoder=encoder)["dataset"])
    return [listing for name, listing in present_listings(lake).items() if name in datasets]


def _keys(parts: Iterator[pl.DataFrame], name: str) -> pl.DataFrame:
    return pl.concat(part.select(pl.col(KEY).hash(), pl.col(POSITION).cast(pl.Int64).alias(name)) for part in parts)
