"""What edits and their judges store."""

from clipbias.editing.outcomes import SCORES
from clipbias_storage.schemas.columns import counts, derived, numbers, text

TABLES = {
    "probe_accuracy": derived(
        text("probe attribute value"), counts("n"), numbers("accuracy ci_low ci_high mean_absolute_error")
    ),
    "edits": derived(
        text("query method status settings item_id uri content_hash parent_id parent_uri parent_content_hash"),
        text("source_id apparent_gender apparent_race edited_gender edited_race further_changes"),
        counts("seed steps"),
        numbers(" ".join([*SCORES, "parent_log_likelihood", "years_older"])),
    ),
    "edit_comparisons": derived(
        text("method baseline measure verdict"),
        counts("n n_originals"),
        numbers("method_mean baseline_mean difference ci_low ci_high"),
    ),
    "edit_outcomes": derived(
        text("method attribute value"),
        counts("n n_originals"),
        *(numbers(f"{name} {name}_low {name}_high") for name in SCORES),
    ),
}
