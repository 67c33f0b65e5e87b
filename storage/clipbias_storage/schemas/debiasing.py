"""What subspaces and the comparison of fixes store."""

import pyarrow as pa

from clipbias_storage.schemas.columns import counts, derived, numbers, text, typed

TABLES = {
    "subspace_variance": derived(
        text("attribute"), counts("component"), numbers("explained_variance_ratio"), typed(pa.bool_(), "removed")
    ),
    "method_comparison": derived(
        text("split method attribute"),
        counts("n k"),
        numbers("chance_lean chance_max_skew"),
        *(
            numbers(f"{name} {name}_change {name}_change_low {name}_change_high")
            for name in ("lean", "gap", "max_skew", "misrank_rate")
        ),
        typed(pa.bool_(), "recommended"),
    ),
}
