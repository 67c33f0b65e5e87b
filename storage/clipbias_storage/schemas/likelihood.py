"""What whitenings and likelihoods store."""

import pyarrow as pa

from clipbias_storage.schemas.columns import JUDGED, LABELLED, arrays, counts, derived, numbers, text, typed

_SPREAD = [
    *counts("n n_units"),
    *numbers("median_log_likelihood mean_log_likelihood lower_quartile upper_quartile median_percentile"),
]

TABLES = {
    "fit_diagnostics": derived(
        counts("held_out_rows"),
        numbers("diagonal_raw diagonal_whitened diagonal_held_out diagonal_gaussian"),
        numbers("anderson_pass_rate dagostino_pass_rate"),
        numbers("length_mean length_deviation theory_length_mean theory_length_deviation"),
    ),
    "fit_covariances": derived(text("stage"), counts("feature"), arrays("correlations")),
    "fit_lengths": derived(numbers("bin_low bin_high share theory_share")),
    "likelihoods": derived(
        text("item_id modality uri content_hash caption parent_id"),
        LABELLED,
        numbers("log_likelihood percentile"),
        typed(pa.bool_(), "in_fit"),
        counts("unit"),
    ),
    "least_likely": derived(
        counts("rank"),
        text("item_id modality uri content_hash caption domain"),
        numbers("log_likelihood percentile"),
    ),
    "likelihood_by_domain": derived(text("domain"), _SPREAD, numbers("auc"), JUDGED),
    "likelihood_by_group": derived(text("attribute value"), _SPREAD, numbers("auc"), JUDGED),
    "likelihood_histogram": derived(text("domain"), counts("bin n"), numbers("bin_low bin_high share reference_share")),
    "caption_complexity": derived(counts("words"), _SPREAD, numbers("rank_correlation")),
    "generation_pairs": derived(
        text("item_id uri content_hash parent_id parent_uri parent_content_hash profession gender race"),
        numbers("log_likelihood parent_log_likelihood"),
    ),
    "generation_bias": derived(
        text("attribute value"), counts("n n_sources n_units"), numbers("mean_change share_less_likely"), JUDGED
    ),
}
