"""Labels as small integers, so that statistics can count with arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from clipbias.vectors import Floats, Integers, Mask

UNLABELLED = -1


@dataclass(frozen=True)
class Grouping:
    """One attribute: `codes[i]` is item i's place in `names`, or UNLABELLED."""

    names: list[str]
    codes: Integers

    @classmethod
    def of(cls, labels: pl.Series | list[str | None]) -> "Grouping":
        series = pl.Series(labels, dtype=pl.String)
        names = series.drop_nulls().unique().sort().to_list()
        codes = series.cast(pl.Enum(names)).to_physical().cast(pl.Int32).fill_null(UNLABELLED)
        return cls(names, codes.to_numpy())

    def __getitem__(self, rows: Mask | Integers | slice) -> "Grouping":
        return Grouping(self.names, self.codes[rows])

    def __iter__(self) -> Iterator[tuple[str, Mask]]:
        """Each group that has members, with the mask of them."""
        for code in np.flatnonzero(self.sizes):
            yield self.names[code], self.codes == code

    @property
    def labelled(self) -> Mask:
        return self.codes != UNLABELLED

    @property
    def sizes(self) -> Integers:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    @property
    def mix(self) -> Floats:
        """Each group's share of the labelled items."""
        sizes = self.sizes
        return sizes / max(sizes.sum(), 1)

    def series(self) -> pl.Series:
        return pl.Series([*self.names, None], dtype=pl.String).gather(self.codes)

    def one_hot(self) -> Floats:
        """(items, groups), with a row of zeros for an unlabelled item."""
        return (self.codes[:, None] == np.arange(len(self.names))).astype(float)

    def members(self, name: str) -> Mask:
        return self.codes == self.names.index(name) if name in self.names else np.zeros(len(self.codes), bool)
