"""The lake's format: every table and its columns. Changing a table needs a new format version and a migration."""

from clipbias_storage.schemas import auditing, debiasing, editing, lake, likelihood, pages, queries
from clipbias_storage.schemas.columns import LABELS as LABELS

TABLES = lake.TABLES | queries.TABLES | auditing.TABLES | debiasing.TABLES | editing.TABLES | likelihood.TABLES
TABLES |= pages.TABLES

WRITTEN_OUTSIDE_RUNS = ("encoders", "query_vectors", "exports")
"""A search may be adding to these at any moment, even while `forget` or `compact` has the lake to itself."""
