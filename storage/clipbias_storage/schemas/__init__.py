"""The lake's format: every table and its columns. Changing a table needs a new format version and a migration."""

import pyarrow as pa

from clipbias_storage.schemas import auditing, debiasing, editing, lake, likelihood, queries
from clipbias_storage.schemas.columns import LABELLED, counts, text
from clipbias_storage.schemas.columns import LABELS as LABELS

ROW_ID = pa.field("row_id", pa.string(), False, {"lance-schema:unenforced-primary-key": "true"})
DESCRIPTION = [pa.field("in_dataset", pa.bool_()), *text("model uri file_stamp parent_id"), *LABELLED]
"""What an embeddings row says about its item, which a later run may change without touching the vector."""


def embeddings_schema(dim: int) -> pa.Schema:
    return pa.schema(
        [
            ROW_ID,
            *text("item_id dataset modality path caption content_hash precision"),
            *counts("decoding_version token_count"),
            pa.field("truncated", pa.bool_()),
            *DESCRIPTION,
            pa.field("vector", pa.list_(pa.float32(), dim)),
        ]
    )


TABLES = lake.TABLES | queries.TABLES | auditing.TABLES | debiasing.TABLES | editing.TABLES | likelihood.TABLES

WRITTEN_OUTSIDE_RUNS = ("encoders", "query_vectors", "exports")
"""A search may be adding to these at any moment, so a file of theirs that no version lists is not litter."""
