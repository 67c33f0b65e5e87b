-- One row: as in method_comparison, but on the images that the recommendation was chosen on, which flatter it.
SELECT
    run_id, dataset, model, method, attribute, recommended, n,
    lean, chance_lean, lean_change, lean_change_low, lean_change_high,
    gap, gap_change, gap_change_low, gap_change_high,
    k, max_skew, chance_max_skew, max_skew_change, max_skew_change_low, max_skew_change_high,
    misrank_rate, misrank_rate_change, misrank_rate_change_low, misrank_rate_change_high
FROM lake_method_comparison
JOIN shown_debias_runs USING (run_id)
WHERE split = 'choice'
