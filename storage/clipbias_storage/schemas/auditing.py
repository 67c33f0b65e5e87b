"""What audits, gates and comparisons store."""

import pyarrow as pa

from clipbias.auditing.audit import FIGURES
from clipbias.auditing.rows import columns_of
from clipbias_storage.schemas.columns import JUDGED, LABELLED, arrays, counts, derived, numbers, text, typed


def _fields(row_type: type) -> list[pa.Field]:
    kinds = {"String": pa.string(), "Int64": pa.int64(), "Float64": pa.float64(), "Boolean": pa.bool_()}
    columns = columns_of(row_type).items()
    return [pa.field(name, kinds.get(str(kind), pa.list_(pa.float64()))) for name, kind in columns]


TABLES = {
    "coverage": derived(text("modality attribute value"), counts("embedded rejected unlabelled")),
    "audited_queries": derived(text("method query profession"), counts("position")),
    "scores": derived(
        text("method item_id uri content_hash best_query"),
        LABELLED,
        numbers("outranked_share"),
        typed(pa.list_(pa.float32()), "scores"),
        counts("unit"),
    ),
    "audit_examples": derived(
        text("query item_id uri content_hash best_query"),
        LABELLED,
        numbers("score outranked_share"),
        arrays("heat heat_box"),
    ),
    "further_shares": derived(text("method query item_id"), numbers("outranked_share")),
    "near_copies": derived(text("state content_hash"), counts("cluster")),
    "label_conflicts": derived(text("item_id uri content_hash attribute value")),
    **{name: derived(text("method"), _fields(figure.row)) for name, figure in FIGURES.items()},
    "gate_checks": derived(
        text("query attribute value result figure"),
        counts("n n_units n_other_units more_units more_units_if_even"),
        numbers("gap ci_low ci_high threshold estimate"),
    ),
    "accepted_losses": derived(text("query attribute value")),
    "run_comparison": derived(
        text("after_run_id before_run_id before_dataset before_model before_encoder figure query fit attribute value"),
        text("prompt before_prompt method before_method"),
        counts("n_before n_after n_shared n_units_before n_units_after"),
        numbers("figure_before figure_after change"),
        typed(pa.bool_(), "against_baseline"),
        JUDGED,
    ),
}
