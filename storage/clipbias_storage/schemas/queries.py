"""What is kept of queries."""

import pyarrow as pa

from clipbias_storage.schemas.columns import text

TABLES = {
    "query_vectors": pa.schema([*text("encoder query"), pa.field("vector", pa.list_(pa.float32()))]),
}
