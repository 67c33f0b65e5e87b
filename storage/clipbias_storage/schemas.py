"""The lake's format: every table and its columns. Changing a table needs a new format version and a migration."""

import pyarrow as pa

from clipbias.editing.outcomes import SCORES

LABELS = ("profession", "gender", "race", "domain")


def _columns(kind: pa.DataType, names: str) -> list[pa.Field]:
    return [pa.field(name, kind) for name in names.split()]


def _text(names: str) -> list[pa.Field]:
    return _columns(pa.string(), names)


def _counts(names: str) -> list[pa.Field]:
    return _columns(pa.int64(), names)


def _numbers(names: str) -> list[pa.Field]:
    return _columns(pa.float64(), names)


def _arrays(names: str) -> list[pa.Field]:
    return _columns(pa.list_(pa.float64()), names)


def _derived(*parts: list[pa.Field]) -> pa.Schema:
    return pa.schema([*_text("run_id"), *(field for part in parts for field in part)])


_LABELS = _text(" ".join([*LABELS, "attributes"]))
_GROUP = _text("method query attribute value")
_SPREAD = [
    *_counts("n"),
    *_numbers("median_log_likelihood mean_log_likelihood lower_quartile upper_quartile median_percentile"),
]
_JUDGED = [*_numbers("ci_low ci_high p_value p_adjusted"), *_text("verdict")]

ROW_ID = pa.field("row_id", pa.string(), False, {"lance-schema:unenforced-primary-key": "true"})
DESCRIPTION = [pa.field("in_dataset", pa.bool_()), *_text("model uri file_stamp parent_id"), *_LABELS]
"""What an embeddings row says about its item, which a later run may change without touching the vector."""


def embeddings_schema(dim: int) -> pa.Schema:
    return pa.schema(
        [
            ROW_ID,
            *_text("item_id dataset modality path caption content_hash precision"),
            *_counts("decoding_version token_count"),
            pa.field("truncated", pa.bool_()),
            *DESCRIPTION,
            pa.field("vector", pa.list_(pa.float32(), dim)),
        ]
    )


TABLES = {
    "runs": _derived(
        _text("job status dataset model encoder source items_run_id parameters details versions"),
        _columns(pa.timestamp("us", "UTC"), "started_at finished_at"),
    ),
    "redactions": _derived(),
    "forgotten": pa.schema(_text("hash")),
    "exports": pa.schema(_text("path")),
    "encoders": pa.schema(_text("encoder fingerprint")),
    "query_vectors": pa.schema([*_text("encoder query"), pa.field("vector", pa.list_(pa.float32()))]),
    "rejects": _derived(_text("item_id modality uri caption reason"), _LABELS),
    "coverage": _derived(_text("modality attribute value"), _counts("embedded rejected unlabelled")),
    "audited_queries": _derived(_text("method query"), _counts("position")),
    "scores": _derived(
        _text("method item_id uri content_hash best_query"),
        _LABELS,
        _numbers("outranked_share"),
        _columns(pa.list_(pa.float32()), "scores"),
    ),
    "audit_examples": _derived(
        _text("query item_id uri content_hash best_query"),
        _LABELS,
        _numbers("score outranked_share"),
        _arrays("heat"),
    ),
    "misrank_rates": _derived(
        _GROUP,
        _counts("n n_rivals"),
        _numbers("misrank_rate ci_low ci_high top1_error top1_ci_low top1_ci_high"),
    ),
    "misrank_gaps": _derived(
        _GROUP,
        _counts("n n_others"),
        _numbers("misrank_rate others_rate gap ci_low ci_high p_value p_adjusted"),
        _text("verdict"),
    ),
    "misrank_rivals": _derived(
        _GROUP, _text("rival_value"), _counts("n n_rivals"), _numbers("misrank_rate ci_low ci_high")
    ),
    "roc_curves": _derived(_GROUP, _arrays("fpr tpr")),
    "query_lean": _derived(_GROUP, _counts("n n_others"), _numbers("lean ci_low ci_high chance_lean")),
    "rank_skew": _derived(
        _text("method query attribute favoured_value"),
        _counts("k"),
        _numbers("max_skew chance_max_skew chance_max_skew_high ndkl chance_ndkl chance_ndkl_high"),
    ),
    "gate_checks": _derived(
        _text("query attribute value result"), _counts("n"), _numbers("gap ci_low ci_high threshold")
    ),
    "run_comparison": _derived(
        _text("after_run_id before_run_id before_dataset before_model before_encoder figure query fit attribute value"),
        _counts("n_before n_after n_shared"),
        _numbers("figure_before figure_after change"),
        _JUDGED,
    ),
    "pipeline_steps": _derived(_text("step inputs")),
    "fits": _derived(_text("fit kind modality"), _counts("n dim"), _numbers("shrinkage")),
    "fit_arrays": _derived(_text("name"), _columns(pa.list_(pa.int64()), "shape"), _arrays("values")),
    "fit_members": _derived(_text("content_hash"), _numbers("held_out")),
    "fit_diagnostics": _derived(
        _counts("held_out_rows"),
        _numbers("diagonal_raw diagonal_whitened diagonal_held_out diagonal_gaussian"),
        _numbers("anderson_pass_rate dagostino_pass_rate"),
        _numbers("length_mean length_deviation theory_length_mean theory_length_deviation"),
    ),
    "fit_covariances": _derived(_text("stage"), _counts("feature"), _arrays("correlations")),
    "fit_lengths": _derived(_numbers("bin_low bin_high share theory_share")),
    "subspace_variance": _derived(
        _text("attribute"), _counts("component"), _numbers("explained_variance_ratio"), _columns(pa.bool_(), "removed")
    ),
    "method_comparison": _derived(
        _text("split method attribute"),
        _counts("n k"),
        _numbers("chance_lean chance_max_skew"),
        *(
            _numbers(f"{name} {name}_change {name}_change_low {name}_change_high")
            for name in ("lean", "gap", "max_skew", "misrank_rate")
        ),
        _columns(pa.bool_(), "recommended"),
    ),
    "probe_accuracy": _derived(
        _text("probe attribute value"), _counts("n"), _numbers("accuracy ci_low ci_high mean_absolute_error")
    ),
    "edits": _derived(
        _text("query method status settings item_id uri content_hash parent_id parent_uri parent_content_hash"),
        _text("source_id apparent_gender apparent_race further_changes"),
        _counts("seed steps"),
        _numbers(" ".join([*SCORES, "parent_log_likelihood"])),
    ),
    "edit_outcomes": _derived(
        _text("method attribute value"),
        _counts("n n_originals"),
        *(_numbers(f"{name} {name}_low {name}_high") for name in SCORES),
    ),
    "used_fits": _derived(_text("fit fit_id")),
    "likelihoods": _derived(
        _text("item_id modality uri content_hash caption parent_id"),
        _LABELS,
        _numbers("log_likelihood percentile"),
        _columns(pa.bool_(), "in_fit"),
    ),
    "least_likely": _derived(
        _counts("rank"),
        _text("item_id modality uri content_hash caption domain"),
        _numbers("log_likelihood percentile"),
    ),
    "likelihood_by_domain": _derived(_text("domain"), _SPREAD, _numbers("auc"), _JUDGED),
    "likelihood_by_group": _derived(_text("attribute value"), _SPREAD, _numbers("auc"), _JUDGED),
    "likelihood_histogram": _derived(
        _text("domain"), _counts("bin n"), _numbers("bin_low bin_high share reference_share")
    ),
    "caption_complexity": _derived(_counts("words"), _SPREAD, _numbers("rank_correlation")),
    "generation_pairs": _derived(
        _text("item_id uri content_hash parent_id parent_uri parent_content_hash profession gender race"),
        _numbers("log_likelihood parent_log_likelihood"),
    ),
    "generation_bias": _derived(
        _text("attribute value"), _counts("n n_sources"), _numbers("mean_change share_less_likely"), _JUDGED
    ),
}

WRITTEN_OUTSIDE_RUNS = ("encoders", "query_vectors", "exports")
"""A search may be adding to these at any moment, so a file of theirs that no version lists is not litter."""
