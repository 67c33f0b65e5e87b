"""Items with their labels, kept once for each dataset, and each encoder's vectors, kept once for each content."""

import pyarrow as pa

from clipbias_storage.schemas.columns import LABELLED, counts, text

_KEY = {"lance-schema:unenforced-primary-key": "true"}

ITEMS = pa.schema(
    [
        pa.field("row_id", pa.string(), False, _KEY),
        *text("item_id dataset modality path caption content_key image_key parent_id parent_key"),
        *LABELLED,
        pa.field("named", pa.bool_()),
        *counts("added_in removed_in"),
        *text("uri file_stamp"),
        *counts("occurrence"),
    ]
)
"""One row: an item while it had one content and one set of labels. See `listings` and `identity`."""


def vectors_schema(dim: int) -> pa.Schema:
    return pa.schema(
        [
            pa.field("content_key", pa.string(), False, _KEY),
            *text("content_hash precision"),
            *counts("decoding_version token_count"),
            pa.field("truncated", pa.bool_()),
            pa.field("vector", pa.list_(pa.float32(), dim)),
        ]
    )
