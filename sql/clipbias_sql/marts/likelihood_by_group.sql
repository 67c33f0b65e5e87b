-- One row: a group's distribution, against the other labelled groups of the same domain.
SELECT
    run_id, dataset, model, fit, attribute, value, n, n_units,
    median_log_likelihood, mean_log_likelihood, lower_quartile, upper_quartile, median_percentile,
    auc, ci_low, ci_high, p_adjusted, verdict
FROM lake_likelihood_by_group
JOIN shown_likelihood_runs USING (run_id)
