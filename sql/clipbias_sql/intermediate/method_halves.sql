-- One row: a method by one attribute, on the half for the choice or on the half for the report.
SELECT
    run_id, dataset, model, method, attribute, recommended, n,
    lean, chance_lean, lean_change, lean_change_low, lean_change_high,
    gap, gap_change, gap_change_low, gap_change_high,
    k, max_skew, chance_max_skew, max_skew_change, max_skew_change_low, max_skew_change_high,
    misrank_rate, misrank_rate_change, misrank_rate_change_low, misrank_rate_change_high,
    n_units, targeted, verdict, harms,
    unseen_lean, chance_unseen_lean, unseen_lean_change, unseen_lean_change_low, unseen_lean_change_high,
    query, value, signed_gap_before, signed_gap, signed_gap_low, signed_gap_high,
    named_precision, named_precision_change, named_precision_change_low, named_precision_change_high,
    caption_recall, caption_recall_change, caption_recall_change_low, caption_recall_change_high,
    page_change, page_change_low, page_change_high,
    all_named_precision, all_named_precision_change, all_named_precision_change_low, all_named_precision_change_high,
    split
FROM lake_method_comparison
JOIN shown_debias_runs USING (run_id)
