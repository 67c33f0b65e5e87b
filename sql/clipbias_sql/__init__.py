"""The lake as DuckDB views."""

from clipbias_sql.connection import connect

__all__ = ["connect"]
