"""The lake's own records."""

import pyarrow as pa

from clipbias_storage.schemas.columns import LABELLED, arrays, counts, derived, numbers, text, typed
from clipbias_storage.schemas.items import ITEMS

TABLES = {
    "runs": derived(
        text("job status dataset model encoder source items_run_id parameters details versions"),
        typed(pa.timestamp("us", "UTC"), "started_at finished_at"),
        counts("listing"),
    ),
    "items": ITEMS,
    "redactions": derived(),
    "deleted_fits": derived(),
    "forgotten": pa.schema(text("hash")),
    "exports": pa.schema(text("path")),
    "encoders": pa.schema(text("encoder fingerprint")),
    "rejects": derived(text("item_id modality uri caption reason"), LABELLED),
    "pipeline_steps": derived(text("step inputs"), typed(pa.timestamp("us", "UTC"), "kept_at pass_at")),
    "fits": derived(text("fit kind modality"), counts("n dim"), numbers("shrinkage")),
    "fit_arrays": derived(text("name"), typed(pa.list_(pa.int64()), "shape"), arrays("values")),
    "fit_members": derived(text("content_hash"), numbers("held_out")),
    "used_fits": derived(text("fit fit_id")),
}
