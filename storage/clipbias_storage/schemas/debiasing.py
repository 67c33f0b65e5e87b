"""What subspaces and the comparison of fixes store."""

import pyarrow as pa

from clipbias.debiasing.figures import CHANGED
from clipbias_storage.schemas.columns import counts, derived, numbers, text, typed

TABLES = {
    "subspace_variance": derived(
        text("attribute"), counts("component"), numbers("explained_variance_ratio"), typed(pa.bool_(), "removed")
    ),
    "method_comparison": derived(
        text("split method attribute verdict harms query value"),
        counts("n n_units k"),
        numbers("chance_lean chance_unseen_lean chance_max_skew signed_gap_before"),
        *(numbers(f"{name} {name}_change {name}_change_low {name}_change_high") for name in CHANGED),
        *(numbers(f"{name} {name}_low {name}_high") for name in ("page_change", "signed_gap")),
        typed(pa.bool_(), "recommended targeted"),
    ),
}
