"""Lance tables as DuckDB scans them."""

import re
from typing import Any

import lance
import pyarrow.compute as pc
import pyarrow.dataset

_MOST_CONNECTIVES = 10


class _Table(lance.LanceDataset):
    def scanner(self, columns: Any = None, filter: pc.Expression | None = None, **options: Any) -> Any:  # type: ignore[override]
        """Each further OR in a filter doubles the time that Lance takes to read it, so Arrow applies the long ones."""
        words = re.findall(r"\w+", str(filter))
        if words.count("or") + words.count("and") <= _MOST_CONNECTIVES:
            return super().scanner(columns, filter, **options)
        needed = [name for name in self.schema.names if columns is None or name in columns or name in words]
        rows = super().scanner(needed, **options).to_reader()
        return pyarrow.dataset.Scanner.from_batches(rows, columns=columns, filter=filter)


def for_duckdb(table: lance.LanceDataset) -> lance.LanceDataset:
    table.__class__ = _Table  # Quicker than opening it again as one.
    return table
