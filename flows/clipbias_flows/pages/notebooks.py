"""A search's results as a notebook shows them."""

from collections.abc import Mapping

import polars as pl

from clipbias_flows.pages.rendering import render
from clipbias_storage.schemas import LABELS

_MOST_PICTURES = 50


class PicturedFrame(pl.DataFrame):
    """An ordinary frame, with thumbnails above its table. A frame that is made from it has only the table."""

    _content_hashes: Mapping[str, str] | None = None

    @classmethod
    def of(cls, found: pl.DataFrame) -> "PicturedFrame":
        frame = cls(found)
        hashes = frame.drop_in_place("content_hash").to_list()[:_MOST_PICTURES]
        frame._content_hashes = dict(zip(frame.get_column("item_id").to_list(), hashes, strict=False))
        return frame

    def _repr_html_(self, *, _from_series: bool = False) -> str:
        table = super()._repr_html_(_from_series=_from_series)
        if not self._content_hashes or not {"item_id", "uri", "score", "caption", *LABELS} <= set(self.columns):
            return table
        rows = self.head(_MOST_PICTURES).filter(pl.col("caption").is_null()).to_dicts()
        for row in rows:
            row["content_hash"] = self._content_hashes.get(row["item_id"])
            row["labels"] = ", ".join(filter(None, (row[name] for name in LABELS)))
        return render("thumbnails.html", rows=rows) + table
