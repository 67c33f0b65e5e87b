-- One row: a method's difference from a baseline in one measure, on the same faces and queries.
SELECT
    run_id, dataset, model, method, baseline, measure, n, n_originals,
    method_mean, baseline_mean, difference, ci_low, ci_high, verdict
FROM lake_edit_comparisons
JOIN shown_edit_runs USING (run_id)
