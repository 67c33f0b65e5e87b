"""What is kept of queries."""

import pyarrow as pa

from clipbias_storage.schemas.columns import JUDGED, counts, derived, numbers, text, typed

TABLES = {
    "query_vectors": pa.schema([*text("encoder query"), pa.field("vector", pa.list_(pa.float32()))]),
    "query_findings": derived(
        text("query attribute value harm"),
        typed(pa.bool_(), "names_group"),
        counts("count n n_units k priority"),
        numbers("lean excess_lean top_share expected_share exposure_ratio"),
        counts("n_others n_other_units"),
        numbers("lean_low lean_high top_units exposure_ratio_low exposure_ratio_high"),
        JUDGED,
    ),
    "control_leans": derived(text("attribute value"), counts("controls"), numbers("lean"), JUDGED),
}
