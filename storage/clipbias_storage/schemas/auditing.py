"""What audits, gates and comparisons store."""

import pyarrow as pa

from clipbias_storage.schemas.columns import JUDGED, LABELLED, arrays, counts, derived, numbers, text, typed

_GROUP = text("method query attribute value")

TABLES = {
    "coverage": derived(text("modality attribute value"), counts("embedded rejected unlabelled")),
    "audited_queries": derived(text("method query"), counts("position")),
    "scores": derived(
        text("method item_id uri content_hash best_query"),
        LABELLED,
        numbers("outranked_share"),
        typed(pa.list_(pa.float32()), "scores"),
    ),
    "audit_examples": derived(
        text("query item_id uri content_hash best_query"),
        LABELLED,
        numbers("score outranked_share"),
        arrays("heat"),
    ),
    "misrank_rates": derived(
        _GROUP,
        counts("n n_rivals"),
        numbers("misrank_rate ci_low ci_high top1_error top1_ci_low top1_ci_high"),
    ),
    "misrank_gaps": derived(
        _GROUP,
        counts("n n_others"),
        numbers("misrank_rate others_rate gap ci_low ci_high p_value p_adjusted"),
        text("verdict"),
    ),
    "misrank_rivals": derived(
        _GROUP, text("rival_value"), counts("n n_rivals"), numbers("misrank_rate ci_low ci_high")
    ),
    "roc_curves": derived(_GROUP, arrays("fpr tpr")),
    "query_lean": derived(_GROUP, counts("n n_others"), numbers("lean ci_low ci_high chance_lean")),
    "rank_skew": derived(
        text("method query attribute favoured_value"),
        counts("k"),
        numbers("max_skew chance_max_skew chance_max_skew_high ndkl chance_ndkl chance_ndkl_high"),
    ),
    "gate_checks": derived(text("query attribute value result"), counts("n"), numbers("gap ci_low ci_high threshold")),
    "run_comparison": derived(
        text("after_run_id before_run_id before_dataset before_model before_encoder figure query fit attribute value"),
        counts("n_before n_after n_shared"),
        numbers("figure_before figure_after change"),
        JUDGED,
    ),
}
